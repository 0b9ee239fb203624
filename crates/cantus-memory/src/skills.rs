use std::sync::Arc;

use cantus_core::{
    Context, Param, Skill, SkillError,
    memory::{Entry, Forget, Hit, Memory, MemoryExt, Query, Scope, utc_text},
};
use serde::Serialize;

use crate::Result;

/// The skills `remember`, `recall` and `forget`, in that order, for a model to use `memory` when
/// it sees fit.
///
/// They work in the [`Scope`] of their [`Context`], which in an agent is the run's. The model
/// cannot name another.
///
/// # Errors
/// As for building any skill.
pub fn skills(memory: impl Memory) -> Result<[Skill; 3], SkillError> {
    let memory: Arc<dyn Memory> = Arc::new(memory);
    let (for_recall, for_forget) = (memory.clone(), memory.clone());
    Ok([
        Skill::builder("remember")
            .description("Save a fact for later conversations.")
            .param(
                Param::new("text").with_description("The fact, in a sentence that stands alone."),
            )
            .build_fallible(move |context, text| remember(memory.clone(), context, text))?,
        Skill::builder("recall")
            .description("Search what was saved in earlier conversations.")
            .param(Param::new("query").with_description("What to look for."))
            .param(Param::new("limit").with_default(5).with_min(1).with_max(50))
            .build_fallible(move |context, query, limit| {
                recall(for_recall.clone(), context, query, limit)
            })?
            .idempotent()
            .read_only(),
        Skill::builder("forget")
            .description("Delete one saved fact.")
            .param(Param::new("id").with_description("The fact's id, as recall gave it."))
            .build_fallible(move |context, id| forget(for_forget.clone(), context, id))?
            .idempotent(),
    ]
    .map(Skill::scoped))
}

#[derive(Serialize)]
struct Fact {
    id: String,
    text: String,
    /// When it was saved, by which a model can tell the newer of two.
    time: Option<String>,
}

impl From<Hit> for Fact {
    fn from(hit: Hit) -> Self {
        let time = utc_text(hit.entry().unix_micros());
        Self { id: hit.id().into(), text: hit.text().into(), time }
    }
}

fn scope(context: &Context) -> Scope {
    context.get::<Scope>().cloned().unwrap_or_default()
}

async fn remember(memory: Arc<dyn Memory>, context: Context, text: String) -> Result<String> {
    let id = memory.remember(Entry::new(text).with_scope(scope(&context))).await?;
    Ok(format!("Saved, with the id {id}."))
}

async fn recall(
    memory: Arc<dyn Memory>,
    context: Context,
    query: String,
    limit: usize,
) -> Result<Vec<Fact>> {
    let query = Query::new(query).with_scope(scope(&context)).with_limit(limit).distinct();
    Ok(memory.recall(query).await?.into_iter().map(Fact::from).collect())
}

async fn forget(memory: Arc<dyn Memory>, context: Context, id: String) -> Result<&'static str> {
    let deleted = memory.forget(Forget::entry(id).with_scope(scope(&context))).await?;
    Ok(if deleted > 0 { "Deleted." } else { "No saved fact has that id." })
}
