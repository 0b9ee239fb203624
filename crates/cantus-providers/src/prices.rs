//! Hosted models' list prices. Without the feature `prices`, none is known.

use cantus_core::model::{Cost, Usage};

use crate::transport::Provider;

/// What is billed at a rate of its own, and has no place in [`Usage`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Surcharges {
    pub(crate) audio_input: u64,
    pub(crate) hour_cache_writes: u64,
    pub(crate) web_searches: u64,
}

/// Parses the table off the runtime's threads, the first time.
pub(crate) async fn load() {
    #[cfg(feature = "prices")]
    {
        static LOADED: tokio::sync::OnceCell<()> = tokio::sync::OnceCell::const_new();
        let parse =
            async || drop(tokio::task::spawn_blocking(genai_prices::Calculator::bundled).await);
        LOADED.get_or_init(parse).await;
    }
}

#[cfg(feature = "prices")]
pub(crate) fn listed_cost(
    provider: &Provider,
    model: &str,
    usage: Usage,
    surcharges: Surcharges,
) -> Option<Cost> {
    use genai_prices::{PriceRequest, UsageKey};

    let counts = [
        (UsageKey::INPUT_TOKENS, usage.input),
        (UsageKey::CACHE_READ_TOKENS, usage.cached),
        (UsageKey::CACHE_WRITE_TOKENS, usage.cache_writes),
        (UsageKey::OUTPUT_TOKENS, usage.output),
        (UsageKey::INPUT_AUDIO_TOKENS, surcharges.audio_input),
        (UsageKey::CACHE_WRITE_1H_TOKENS, surcharges.hour_cache_writes),
        (UsageKey::WEB_SEARCHES, surcharges.web_searches),
    ];
    let counts = counts.into_iter().filter(|(_, count)| *count > 0);
    let counts: genai_prices::Usage = counts.map(|(key, count)| (key, count as f64)).collect();
    let request = PriceRequest::new(model, &counts).with_provider_id(provider.price_list?);
    // The table lists some models with no price at all.
    let dollars = genai_prices::calculate(&request).ok()?.total_price;
    (dollars > 0.0).then(|| Cost::usd(dollars))
}

#[cfg(not(feature = "prices"))]
pub(crate) fn listed_cost(_: &Provider, _: &str, _: Usage, _: Surcharges) -> Option<Cost> {
    None
}
