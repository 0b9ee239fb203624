//! Chooses which skills to show when a registry has too many, and lets the model reach the rest.
//!
//! The list that the model sees never changes within a conversation, since that would spoil
//! prompt caches and signed reasoning. A skill that a search finds is called through `call_skill`.

use std::{collections::HashSet, convert::Infallible, sync::Arc};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Call, Registry, Skill, Spec, args::Shape, json::json_text};

pub(crate) const SEARCH: &str = "search_skills";
pub(crate) const CALL: &str = "call_skill";

const MAX_CHOSEN: usize = 10;
const MAX_FOUND: usize = 5;

/// A skill that scores below this share of the best only distracts.
const MIN_SHARE_OF_BEST: f32 = 0.3;

#[derive(Deserialize, JsonSchema)]
struct Indirect {
    /// The skill's name.
    name: String,
    /// The skill's arguments, as its args_schema describes them.
    #[serde(default)]
    arguments: Map<String, Value>,
}

/// The specs to show for `request`: the ones chosen `earlier`, if any were, or else the best.
pub(crate) fn choose(
    registry: &Registry,
    max_skills: usize,
    earlier: Option<&[String]>,
    request: &str,
) -> Result<Arc<[Arc<Spec>]>, String> {
    let mut chosen = match earlier {
        Some(names) => names.iter().filter_map(|name| registry.get(name)).collect(),
        None => best(registry.skills(), request, max_skills.saturating_sub(2).min(MAX_CHOSEN)),
    };
    chosen.sort_by(|a, b| a.name().cmp(b.name()));
    if let Some(taken) = [SEARCH, CALL].into_iter().find(|name| registry.get(name).is_some()) {
        return Err(format!(
            "the registry has more than {max_skills} skills, so the agent needs the name `{taken}`: \
             rename that skill, or raise `max_skills`"
        ));
    }
    let call =
        Spec::new(CALL, "Call a skill that search_skills found.", indirect()?.schema().clone());
    let own = [search_skill(registry.clone())?.spec().clone(), Arc::new(call)];
    Ok(chosen.iter().map(|skill| skill.spec().clone()).chain(own).collect())
}

pub(crate) fn search_skill(registry: Registry) -> Result<Skill, String> {
    let query = json!({"type": "string", "description": "Keywords for what the skill should do."});
    let spec = Spec::new(
        SEARCH,
        "Find more skills when none of those shown fits. Then call one with call_skill.",
        json!({"type": "object", "properties": {"query": query}, "required": ["query"]}),
    );
    let search = move |arguments: Value, _| {
        let found =
            best(registry.skills(), arguments["query"].as_str().unwrap_or_default(), MAX_FOUND);
        std::future::ready(Ok::<Value, Infallible>(match found.is_empty() {
            true => "No skill matches. Try other words, or another language.".into(),
            false => found.iter().map(Skill::spec_for_llm).collect(),
        }))
    };
    Ok(Skill::from_schema(spec, search).map_err(|error| error.to_string())?.idempotent())
}

/// The call that a `call_skill` stands for.
pub(crate) fn direct(call: &Call) -> Result<Call, String> {
    let (Indirect { name, arguments }, _) =
        indirect()?.parse(&call.arguments).map_err(|error| error.to_string())?;
    Ok(Call::new(&call.id, name, json_text(&arguments.into())))
}

fn indirect() -> Result<Shape<Indirect>, String> {
    Shape::new().map_err(|error| error.to_string())
}

/// Ranks by the terms that a skill shares with `query`, where rare terms and short specs count
/// for more, as in BM25.
fn best(skills: Vec<Skill>, query: &str, limit: usize) -> Vec<Skill> {
    let described: Vec<_> = skills.iter().map(|skill| terms(&words_of(skill.spec()))).collect();
    let count = described.len() as f32;
    let mean_length = described.iter().map(HashSet::len).sum::<usize>() as f32 / count;
    let mut scores = vec![0.0; skills.len()];
    // In a fixed order, so that rounding cannot make two runs choose differently.
    let mut wanted = Vec::from_iter(terms(query));
    wanted.sort_unstable();
    for term in &wanted {
        let holders: Vec<_> =
            (0..skills.len()).filter(|&at| described[at].contains(term)).collect();
        let rarity = ((count + 1.0) / (holders.len() as f32 + 0.5)).ln();
        for at in holders {
            scores[at] += rarity / (0.6 + 0.4 * described[at].len() as f32 / mean_length);
        }
    }
    let floor = MIN_SHARE_OF_BEST * scores.iter().copied().fold(0.0, f32::max);
    let mut ranked: Vec<_> =
        skills.into_iter().zip(scores).filter(|(_, score)| *score > floor).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.into_iter().take(limit).map(|(skill, _)| skill).collect()
}

fn words_of(spec: &Spec) -> String {
    let mut words = format!("{} {}", spec.name, spec.description);
    for (name, schema) in spec.args_schema["properties"].as_object().into_iter().flatten() {
        words.extend([" ", name, " ", schema["description"].as_str().unwrap_or_default()]);
    }
    words
}

/// The start of each word, which stands in for its stem, and for scripts without spaces each
/// character and each pair.
fn terms(text: &str) -> HashSet<String> {
    const STEM: usize = 6;
    let is_unspaced = |character: char| matches!(character, '\u{e00}'..='\u{17ff}' | '\u{2e80}'..);
    let characters: Vec<char> = text.chars().collect();
    let same_word = |a: &char, b: &char| {
        let is_camel_hump = a.is_lowercase() && b.is_uppercase();
        a.is_alphanumeric()
            && b.is_alphanumeric()
            && is_unspaced(*a) == is_unspaced(*b)
            && !is_camel_hump
    };
    let mut terms = HashSet::new();
    for word in characters.chunk_by(same_word).filter(|word| word[0].is_alphanumeric()) {
        if is_unspaced(word[0]) {
            terms.extend(word.windows(1).chain(word.windows(2)).map(String::from_iter));
        } else {
            let word = String::from_iter(word).to_lowercase();
            terms.insert(word.trim_end_matches(['s', 'e']).chars().take(STEM).collect());
        }
    }
    terms
}
