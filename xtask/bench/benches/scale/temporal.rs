//! A step on Temporal, against a bare workflow with as many empty activities.
//!
//! A step is a turn of the model and one call, which are two activities. The run's last turn is
//! one more. What cantus adds to them, its local activities included, counts against it.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use cantus::{
    Agent, Call, Part, Registry,
    model::{Reply, Request},
    skill,
    temporal::Client,
    testing::ScriptedModel,
};
use cantus_bench::{Options, Target, median};
use futures_util::{TryStreamExt, future::try_join_all};
use temporalio_client::{ClientOptions, Connection, ConnectionOptions, Url, WorkflowStartOptions};
use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, Runtime, Worker, WorkerOptions, WorkflowContext, WorkflowResult,
    activities::{ActivityContext, ActivityError},
};
use xtask::temporal::{Temporal, UNTHROTTLED};

const STEPS: usize = 15;
const ACTIVITIES: usize = 2 * STEPS + 1;
const ROUNDS: usize = 3;

/// Gives its number back.
#[skill]
async fn echo(number: usize) -> usize {
    number
}

fn agent() -> Result<Agent> {
    let turn = |request: &Request| match request.messages.len() / 2 {
        STEPS => Reply::new([Part::Text("Done.".into())]),
        step => Reply::new([Part::Call(Call::new("", "echo", format!(r#"{{"number":{step}}}"#)))]),
    };
    let registry = Registry::new();
    registry.register(echo::skill())?;
    Ok(Agent::builder(ScriptedModel::new().otherwise(turn)).registry(registry).build())
}

struct Empty;

#[activities]
impl Empty {
    #[activity]
    async fn nothing(_ctx: ActivityContext) -> Result<(), ActivityError> {
        Ok(())
    }
}

#[workflow]
#[derive(Default)]
struct Bare;

#[workflow_methods]
impl Bare {
    #[run]
    async fn run(ctx: &mut WorkflowContext<Self>) -> WorkflowResult<()> {
        for _ in 0..ACTIVITIES {
            let options = ActivityOptions::start_to_close_timeout(Duration::from_secs(60));
            ctx.execute_activity(Empty::nothing, (), options).await?;
        }
        Ok(())
    }
}

fn unique() -> String {
    format!("bench-{:032x}", fastrand::u128(..))
}

/// Milliseconds for each step, when `runs` go at once.
async fn time(runs: usize, run: impl AsyncFn() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    try_join_all((0..runs).map(|_| run())).await?;
    Ok(started.elapsed().as_secs_f64() * 1e3 / (runs * STEPS) as f64)
}

pub(crate) async fn run(options: &Options) -> Result<()> {
    compare(options, "as installed", Temporal::given_or_new(&[])?, 1).await?;
    // The server's own waits hide much of any cost.
    compare(options, "unthrottled", Temporal::with_settings(&[UNTHROTTLED])?, ROUNDS).await
}

async fn compare(options: &Options, name: &str, server: Temporal, rounds: usize) -> Result<()> {
    let (our_queue, bare_queue) = (unique(), unique());

    let client = Client::connect(server.address()).await?;
    let our_worker = client.worker(&our_queue, agent()?);
    let ours = async || {
        let run = client.run(&our_queue, "Count.").await?;
        ensure!(run.answer() == Some("Done."), "{run:?}");
        Ok(())
    };
    let watched = async || {
        let events = client.run(&our_queue, "Count.").start().await?.events();
        ensure!(events.try_collect::<Vec<_>>().await?.len() > 2 * ACTIVITIES);
        Ok(())
    };

    let url = Url::parse(&format!("http://{}", server.address()))?;
    let connection = Connection::connect(ConnectionOptions::new(url).build()).await?;
    let sdk = temporalio_client::Client::new(connection, ClientOptions::new("default").build())?;
    let runtime = Runtime::from_current_tokio(Default::default())?;
    let serves = WorkerOptions::new(&bare_queue).register_activities(Empty);
    let mut bare_worker =
        Worker::new(&runtime, sdk.clone(), serves.register_workflow::<Bare>()?.build())?;
    let bare = async || {
        let start = WorkflowStartOptions::new(&bare_queue, unique()).build();
        Ok(sdk.start_workflow(Bare::run, (), start).await?.get_result(Default::default()).await?)
    };

    let measure = async {
        // A task queue's first run is slow.
        tokio::try_join!(ours(), bare())?;
        for runs in [1, 8] {
            let mut times = Vec::new();
            for _ in 0..rounds {
                let bare = time(runs, &bare).await?;
                times.push([bare, time(runs, &ours).await?, time(runs, &watched).await?]);
            }
            let case = |what| format!("Temporal {name}, {runs} at once: {what}");
            let ratio = |side: usize| median(times.iter().map(|round| round[side] / round[0]));
            for (side, what) in ["2 empty activities", "a step"].into_iter().enumerate() {
                options.report(&case(what), median(times.iter().map(|round| round[side])), "ms");
            }
            options.report_against(&case("ratio"), ratio(1), "x", Target::AtMost(1.3));
            options.report(&case("ratio, watched live"), ratio(2), "x");
        }
        Ok(())
    };
    tokio::select! {
        measured = measure => measured,
        stopped = our_worker.run() => bail!("cantus's worker stopped: {stopped:?}"),
        stopped = bare_worker.run() => bail!("the bare worker stopped: {stopped:?}"),
    }
}
