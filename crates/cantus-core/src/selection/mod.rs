//! Chooses which skills to show when a registry has too many, and lets the model reach the rest.
//!
//! The list that the model sees never changes within a conversation, since that would spoil
//! prompt caches and signed reasoning. A skill that a search finds is called through `call_skill`.

mod index;
mod terms;

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::index::Index;
pub(crate) use self::terms::is_unspaced;
use crate::{
    Call, Registry, Skill, Spec,
    args::Shape,
    lock,
    offload::{INLINE_BYTES, offload_if},
};

pub(crate) const SEARCH: &str = "search_skills";
pub(crate) const CALL: &str = "call_skill";

const MAX_CHOSEN: usize = 10;
const MAX_FOUND: usize = 5;

/// An index of more skills than this is searched off the runtime, however short the query.
const INLINE_SKILLS: usize = 1_000;

/// A found skill, with what it declares: a local model takes more care over an effect.
fn listed(spec: &Spec) -> Value {
    let mut listed = spec.to_json();
    if spec.access != crate::Access::Undeclared {
        listed["access"] = json!(spec.access);
    }
    if !spec.free.is_empty() {
        listed["free"] = json!(spec.free);
    }
    listed
}

#[derive(Deserialize, JsonSchema)]
struct Indirect {
    /// The skill's name.
    name: String,
    /// The skill's arguments, as its args_schema describes them.
    #[serde(default)]
    arguments: Map<String, Value>,
}

/// Searches an agent's skills. It keeps their index until they change.
#[derive(Clone, Default)]
pub(crate) struct Selector(Arc<Mutex<Option<Arc<Index>>>>);

impl Selector {
    /// The specs to show for `request`: the ones chosen `earlier`, if any were, or else the best.
    pub(crate) async fn choose(
        &self,
        registry: &Registry,
        max_skills: usize,
        earlier: Option<&[String]>,
        request: String,
    ) -> Result<Vec<Arc<Spec>>, String> {
        if let Some(taken) = [SEARCH, CALL].into_iter().find(|name| registry.get(name).is_some()) {
            return Err(format!(
                "the registry has more than {max_skills} skills, so the agent needs the name \
                 `{taken}`: rename that skill, or raise `max_skills`"
            ));
        }
        let spec_of = |name: &String| Some(registry.get(name)?.spec().clone());
        let mut chosen = match earlier {
            Some(names) => names.iter().filter_map(spec_of).collect(),
            None => {
                self.best(registry, request, max_skills.saturating_sub(2).min(MAX_CHOSEN)).await
            }
        };
        chosen.sort_by(|a, b| a.name.cmp(&b.name));
        let description = "Call a skill that search_skills found.";
        let call = Spec::new(CALL, description, indirect()?.schema().clone());
        chosen.extend([self.search_skill(registry.clone())?.spec().clone(), Arc::new(call)]);
        Ok(chosen)
    }

    pub(crate) fn search_skill(&self, registry: Registry) -> Result<Skill, String> {
        let query =
            json!({"type": "string", "description": "Keywords for what the skill should do."});
        let spec = Spec::new(
            SEARCH,
            "Find more skills when none of those shown fits. Then call one with call_skill.",
            json!({"type": "object", "properties": {"query": query}, "required": ["query"]}),
        );
        let selector = self.clone();
        let search = move |arguments: Value, _| {
            let (selector, registry) = (selector.clone(), registry.clone());
            let query = arguments["query"].as_str().unwrap_or_default().to_owned();
            async move {
                let found = selector.best(&registry, query, MAX_FOUND).await;
                Ok::<Value, Infallible>(match found.is_empty() {
                    true => "No skill matches. Try other words, or another language.".into(),
                    false => found.iter().map(|spec| listed(spec)).collect(),
                })
            }
        };
        Ok(Skill::from_schema(spec, search)
            .map_err(|error| error.to_string())?
            .idempotent()
            .read_only())
    }

    async fn best(&self, registry: &Registry, query: String, limit: usize) -> Vec<Arc<Spec>> {
        let (specs, cache) = (registry.specs(), self.0.clone());
        let index = lock(&cache).clone().filter(|index| index.is_of(&specs));
        let is_long = index.is_none() || specs.len() > INLINE_SKILLS || query.len() > INLINE_BYTES;
        let search = move || {
            let index = index.unwrap_or_else(|| Arc::new(Index::new(specs)));
            let _stale = lock(&cache).replace(index.clone());
            index.best(&query, limit)
        };
        offload_if(is_long, search).await
    }
}

/// The call that a `call_skill` stands for.
pub(crate) async fn direct(call: Call) -> Result<Call, String> {
    let is_long = call.arguments.len() > INLINE_BYTES;
    let unwrap = move || {
        let (Indirect { name, arguments }, _) =
            indirect()?.parse(&call.arguments).map_err(|error| error.to_string())?;
        let mut arguments = Value::from(arguments);
        arguments.sort_all_objects();
        Ok(Call::new(call.id, name, arguments.to_string()))
    };
    offload_if(is_long, unwrap).await
}

fn indirect() -> Result<Shape<Indirect>, String> {
    Shape::new()
}
