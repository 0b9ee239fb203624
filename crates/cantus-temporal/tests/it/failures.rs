//! What is tried again, and what fails the run.

use std::time::Duration;

use anyhow::Result;
use cantus_core::{
    event::Outcome,
    model::{ModelError, ModelErrorKind},
    testing::ScriptedModel,
};
use cantus_temporal::TemporalErrorKind;

use crate::support::{Site, agent, double};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn only_transient_model_errors_are_retried() -> Result<()> {
    let mut site = Site::new().await?;
    let error = |kind| ModelError::new(kind, "no").with_retry_after(Duration::from_millis(10));
    let model = ScriptedModel::new()
        .fail(error(ModelErrorKind::Rate))
        .fail(error(ModelErrorKind::Unavailable))
        .say("first")
        .fail(error(ModelErrorKind::Rate))
        .fail(error(ModelErrorKind::Rate))
        .call("double", r#"{"n":2}"#)
        .fail(error(ModelErrorKind::Quota))
        .say("third");
    let agent = agent(model.clone(), [double()]).build();
    site.serve(agent.clone());
    assert_eq!(site.run("1").await?.answer(), Some("first"));

    let spent = site.run("2").max_attempts(2).await.unwrap_err();
    assert_eq!((spent.to_string().as_str(), model.requests().len()), ("rate limit reached: no", 5));

    let failed = site.run("3").await.unwrap_err();
    assert_eq!((failed.kind(), model.requests().len()), (TemporalErrorKind::RunFailed, 7));
    let run = failed.run().unwrap();
    assert_eq!(run.outcome(), &Outcome::Failed("quota spent: no".into()));
    assert_eq!(agent.resume(run.clone()).await?.answer(), Some("third"));
    Ok(())
}
