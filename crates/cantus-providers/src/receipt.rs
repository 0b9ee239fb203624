//! What a server says about a reply beside its content: who gave it, at what cost, from what sources.

use std::collections::HashSet;

use cantus_core::{
    Part,
    model::{Citation, Cost, Reply, Usage},
};
use serde_json::Value;

use crate::{
    client::ModelClient,
    json::{count, text},
    prices::{self, Surcharges},
};

const XAI_TICKS_PER_DOLLAR: f64 = 1e10;

#[derive(Default)]
pub(crate) struct Receipt {
    model: String,
    id: String,
    pub(crate) usage: Option<Usage>,
    pub(crate) surcharges: Surcharges,
    dollars: Option<f64>,
    citations: Vec<Citation>,
    cited: HashSet<[String; 3]>,
}

impl Receipt {
    /// Keeps the first model and id that the server gives.
    pub(crate) fn identify(&mut self, model: &Value, id: &Value) {
        for (kept, given) in [(&mut self.model, model), (&mut self.id, id)] {
            if kept.is_empty() {
                *kept = text(given).to_owned();
            }
        }
    }

    /// Reads the `usage` of Chat Completions or of Responses, with what other servers add to it.
    pub(crate) fn read_openai_usage(&mut self, usage: &Value) {
        let largest = |pointers: &[&str]| {
            pointers.iter().filter_map(|it| usage.pointer(it)).map(count).max().unwrap_or_default()
        };
        self.read_cost(usage);
        // Some servers fill in zeros where they have no count.
        let input @ 1.. = largest(&["/prompt_tokens", "/input_tokens"]) else { return };
        let cached = largest(&[
            "/prompt_tokens_details/cached_tokens",
            "/input_tokens_details/cached_tokens",
            "/prompt_cache_hit_tokens",
            "/cached_tokens",
            "/num_cached_tokens",
            "/cache_read_input_tokens",
        ]);
        let output = largest(&["/completion_tokens", "/output_tokens"]);
        // Gemini's compatible endpoint and xAI count reasoning in the total only.
        let unlisted = largest(&["/total_tokens"]).saturating_sub(input).saturating_sub(output);
        let mut counts = Usage::new(input, cached, output + unlisted);
        counts.cache_writes = largest(&[
            "/prompt_tokens_details/cache_write_tokens",
            "/input_tokens_details/cache_write_tokens",
            "/cache_creation_input_tokens",
        ]);
        counts.reasoning = unlisted.max(largest(&[
            "/completion_tokens_details/reasoning_tokens",
            "/output_tokens_details/reasoning_tokens",
        ]));
        self.surcharges.audio_input = largest(&["/prompt_tokens_details/audio_tokens"]);
        self.usage = Some(counts);
    }

    /// Keeps the cost that `holder` reports, as OpenRouter, Perplexity, Venice or xAI does.
    pub(crate) fn read_cost(&mut self, holder: &Value) {
        let cost = &holder["cost"];
        let dollars = [cost, &cost["total_cost"], &cost["usd"]].into_iter().find_map(Value::as_f64);
        // With the user's own key, OpenRouter's cost is only its fee.
        let upstream = holder["cost_details"]["upstream_inference_cost"].as_f64();
        let upstream = upstream.filter(|_| holder["is_byok"] == true).unwrap_or_default();
        let in_ticks = holder["cost_in_usd_ticks"].as_f64().map(|it| it / XAI_TICKS_PER_DOLLAR);
        self.dollars = dollars.map(|it| it + upstream).or(in_ticks).or(self.dollars);
    }

    /// Adds a source, in any server's form, unless it is there already.
    pub(crate) fn cite(&mut self, source: &Value) {
        let first = |names: &[&str]| names.iter().find_map(|name| source[name].as_str());
        let fields = [
            source.as_str().or(first(&["url", "uri"])),
            first(&["title", "document_title", "filename"]),
            first(&["cited_text"]),
        ]
        .map(|field| field.unwrap_or_default().to_owned());
        if fields.iter().any(|field| !field.is_empty()) && self.cited.insert(fields.clone()) {
            let mut citation = Citation::default();
            [citation.url, citation.title, citation.quote] = fields;
            self.citations.push(citation);
        }
    }

    pub(crate) fn into_reply(self, parts: Vec<Part>, client: &ModelClient) -> Reply {
        let provider = client.endpoint.provider;
        let model = if self.model.is_empty() { &client.model } else { &self.model };
        let mut reply = Reply::new(parts);
        reply.usage = self.usage.map(|usage| {
            let listed = |model| prices::listed_cost(provider, model, usage, self.surcharges);
            let cost = self
                .dollars
                .map(Cost::usd)
                .or_else(|| listed(model).or_else(|| listed(&client.model)));
            cost.map_or(usage, |cost| usage.with_cost(cost))
        });
        reply.model = Some(format!("{}:{model}", provider.name));
        reply.id = (!self.id.is_empty()).then_some(self.id);
        reply.citations = self.citations;
        reply
    }
}
