//! Prints the microseconds that a step takes, over RUNS runs of STEPS steps.

use std::time::{Duration, Instant};

use rig::{
    AgentBuilder,
    test_utils::{MockCompletionModel, MockTurn},
};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let numbers: Vec<usize> =
        std::env::args().skip(1).map(|text| text.parse()).collect::<Result<_, _>>()?;
    let [runs, steps] = numbers[..] else { return Err("usage: steps RUNS STEPS".into()) };
    let mut spent = Duration::ZERO;
    for _ in 0..runs {
        let call = |n| MockTurn::tool_call(format!("call_{n}"), "add", json!({"a": n, "b": 1}));
        let model =
            MockCompletionModel::from_turns((1..steps).map(call).chain([MockTurn::text("done")]));
        let agent = AgentBuilder::new(model).tool(rig_peer::Add).build();
        let started = Instant::now();
        assert_eq!(agent.prompt("Count").max_turns(steps).await?.output(), "done");
        spent += started.elapsed();
    }
    println!("{}", spent.as_secs_f64() * 1e6 / (runs * steps) as f64);
    Ok(())
}
