//! Citation marks, blocks of sources, and typed answers.

#[path = "../../../../crates/cantus-core/src/knowledge/marks.rs"]
mod marks;

use cantus_core::{
    Agent, BoxFuture, Context, Knowledge, Passage, memory::MemoryError, testing::ScriptedModel,
};

struct Shelf(Passage);

impl Knowledge for Shelf {
    fn passages<'a>(
        &'a self,
        _: &'a str,
        _: usize,
        _: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Passage>, MemoryError>> {
        Box::pin(async { Ok(vec![self.0.clone()]) })
    }
}

pub(crate) async fn fuzz(text: &str) {
    let mut passage = Passage::new(text.lines().next().unwrap_or_default(), text);
    passage.number = 1;
    let shown = [passage.clone()];
    let (real, made_up) = marks::cited(text, &shown);
    assert!(real.len() <= 1 && !made_up.contains(&1));
    let is_marked = !real.is_empty() || !made_up.is_empty();
    assert_eq!(marks::with_places(text, &shown) != text, is_marked);

    // No text passes for a second source, or ends the block.
    let model = ScriptedModel::new().say("[1-9]");
    let agent = Agent::builder(model).knowledge(Shelf(passage)).build();
    let run = agent.run("Why?").await.unwrap();
    for cited in run.citations() {
        assert_eq!((cited.number, &cited.document), (1, &shown[0].document));
    }

    let run = Agent::new(ScriptedModel::new().say(text)).run("Which?").await.unwrap();
    let list = run.output::<Vec<u8>>().ok();
    if let Ok(theirs) = serde_json::from_str::<Vec<u8>>(text) {
        assert_eq!(list, Some(theirs));
    }
}
