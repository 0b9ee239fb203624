use std::{fmt, future::pending, pin::pin, time::Duration};

use cantus_core::{Agent, Context, memory::Scope};
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::{
    Runtime, WorkerOptions,
    runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder},
};
use tokio::{runtime::Handle, sync::watch};

use crate::{Client, TemporalError, activities::Activities, workflow::AgentWorkflow};

/// A run that is evicted during a local activity loses its workflow task, and stalls until that
/// times out. With this much room, the run that was used least recently is an idle one.
const CACHED_RUNS_PER_TASK: usize = 10;
const MIN_CACHED_RUNS: usize = 100;

/// Serves one agent's runs from one task queue. Start it in as many processes as the load needs.
///
/// ```no_run
/// # use cantus_temporal::Client;
/// # async fn example(agent: cantus_core::Agent) -> Result<(), Box<dyn std::error::Error>> {
/// Client::connect("localhost:7233").await?.worker("librarian", agent).run().await?;
/// # Ok(()) }
/// ```
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    client: Client,
    queue: String,
    activities: Activities,
    max_activities: usize,
    max_cached_runs: usize,
}

/// The run for which a worker [supplies values](Worker::context_from).
#[derive(Clone, Debug)]
pub struct RunInfo {
    id: String,
    scope: Scope,
}

impl RunInfo {
    pub(crate) fn new(id: &str, scope: &str) -> Self {
        Self { id: id.to_owned(), scope: scope.into() }
    }

    /// The run's id. A sub-agent gets that of the run that the client started.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whose memories the run may touch.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }
}

impl Worker {
    pub(crate) fn new(client: Client, queue: String, agent: Agent) -> Self {
        let activities = Activities { agent, context_of: Box::new(|_| Context::new()) };
        Self { client, queue, activities, max_activities: 100, max_cached_runs: 1_000 }
    }

    /// Supplies the values that a local run gets from `with`, such as the user's id. They are
    /// never stored, so this is asked anew for each activity, and must be quick.
    pub fn context_from(
        mut self,
        context: impl Fn(&RunInfo) -> Context + Send + Sync + 'static,
    ) -> Self {
        self.activities.context_of = Box::new(context);
        self
    }

    /// Has at most this many activities, such as model turns and skill calls, under way. The
    /// default is 100.
    pub fn max_activities(self, activities: usize) -> Self {
        Self { max_activities: activities.max(1), ..self }
    }

    /// Keeps at most this many runs' states in memory. Any other is rebuilt from its history when
    /// it next moves. The default is 1,000, and the least is 100.
    pub fn max_cached_runs(self, runs: usize) -> Self {
        Self { max_cached_runs: runs.max(MIN_CACHED_RUNS), ..self }
    }

    /// Serves runs for good. Dropping the future abandons what is under way, as a crash does.
    ///
    /// # Errors
    /// If the namespace does not exist, or the server refuses the worker.
    pub async fn run(self) -> Result<(), TemporalError> {
        self.run_until(pending::<()>()).await
    }

    /// Serves runs until `shutdown` ends, and then finishes the activities that are under way.
    /// Other workers take the runs on from there.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub async fn run_until(self, shutdown: impl Future) -> Result<(), TemporalError> {
        let (stop, stopped) = watch::channel(());
        // The SDK's workflows cannot move between threads, so they get one of their own.
        let runtime = Handle::current();
        let mut thread = tokio::task::spawn_blocking(move || runtime.block_on(self.serve(stopped)));
        let shutdown = async {
            shutdown.await;
            stop.send_replace(());
            pending().await
        };
        let served = tokio::select! {
            served = &mut thread => served,
            never = shutdown => never,
        };
        served.map_err(|error| TemporalError::of_sdk("run the worker", error))?
    }

    /// A change of `stop` is a shutdown, and its sender's going away is an abandonment.
    async fn serve(self, mut stop: watch::Receiver<()>) -> Result<(), TemporalError> {
        let what = format!("serve the task queue `{}`", self.queue);
        let invalid =
            |error: &dyn fmt::Display| TemporalError::invalid(format!("cannot {what}: {error}"));
        let tasks = self.max_cached_runs / CACHED_RUNS_PER_TASK;
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(self.max_activities))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(tasks))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(tasks))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
        let options = WorkerOptions::new(self.queue)
            // The default is a hash of the whole executable.
            .deployment_options(WorkerDeploymentOptions::from_build_id(
                concat!("cantus ", env!("CARGO_PKG_VERSION")).into(),
            ))
            .tuner(tuner.build())
            .max_cached_workflows(self.max_cached_runs)
            // Activities pace their own heartbeats, which is how they hear of a cancellation.
            .max_heartbeat_throttle_interval(Duration::from_millis(100))
            .register_activities(self.activities)
            .register_workflow::<AgentWorkflow>()
            .map_err(|error| invalid(&error))?;
        let runtime =
            Runtime::from_current_tokio(Default::default()).map_err(|error| invalid(&error))?;
        let worker =
            temporalio_sdk::Worker::new(&runtime, self.client.sdk().clone(), options.build());
        let mut worker = worker.map_err(|error| invalid(&error))?;
        let shut_down = worker.shutdown_handle();
        let mut running = pin!(worker.run());
        loop {
            tokio::select! {
                ran = &mut running => return ran.map_err(|error| TemporalError::of_sdk(&what, error)),
                changed = stop.changed() => {
                    shut_down();
                    if changed.is_err() {
                        return Ok(());
                    }
                }
            }
        }
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { queue, activities: Activities { agent, .. }, .. } = self;
        f.debug_struct("Worker").field("queue", queue).field("agent", agent).finish_non_exhaustive()
    }
}
