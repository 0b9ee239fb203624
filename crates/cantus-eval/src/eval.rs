use std::{
    collections::HashSet,
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use cantus_core::{Agent, BoxFuture, Skill, event::EventKind, model::Model};
use futures_util::StreamExt;
use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    Attempt, Case, EvalError, Report, Result, Verdict,
    attempt::{Key, Prepared},
    blocking,
    folder::{self, Folder},
    judge,
};

type Progress = dyn FnMut(&Attempt, usize, usize) + Send;

/// Runs cases on one or more agents, side by side. Await it for the [`Report`].
///
/// An evaluation that was stopped, or met an outage, goes on where it was. One that finished starts
/// anew, and its results are replaced.
///
/// Needs the feature `eval`.
///
/// ```no_run
/// # use cantus_core::Agent;
/// # use cantus_eval::{Case, Eval};
/// # async fn example(old: Agent, new: Agent) -> Result<(), Box<dyn std::error::Error>> {
/// let cases = Case::read("cases.jsonl")?;
/// let report = Eval::new(cases, "results").agent("old", old).agent("new", new).await?;
/// println!("{report}");
/// # Ok(()) }
/// ```
#[must_use = "an evaluation does nothing until it is awaited"]
pub struct Eval {
    cases: Vec<Case>,
    folder: PathBuf,
    agents: Vec<(String, Agent)>,
    judge: Option<Agent>,
    baseline: Option<PathBuf>,
    repeats: u32,
    concurrency: usize,
    progress: Box<Progress>,
}

impl Eval {
    /// The results, and a journal of each run, go in `folder`.
    pub fn new(cases: impl IntoIterator<Item = Case>, folder: impl AsRef<Path>) -> Self {
        Self {
            cases: cases.into_iter().collect(),
            folder: folder.as_ref().to_owned(),
            agents: Vec::new(),
            judge: None,
            baseline: None,
            repeats: 1,
            concurrency: 8,
            progress: Box::new(|_, _, _| {}),
        }
    }

    /// Adds an agent. Each later one is compared with the first, unless there is a baseline.
    pub fn agent(mut self, name: impl Into<String>, agent: Agent) -> Self {
        self.agents.push((name.into(), agent));
        self
    }

    /// Sets the model that decides the cases' [criteria](Case::judge).
    pub fn judge(self, model: impl Model) -> Self {
        Self { judge: Some(judge::agent(Arc::new(model))), ..self }
    }

    /// Compares with an earlier evaluation, by its folder or its `results.jsonl`. Each agent is held
    /// to the one of its name there, or else to the first. It may be this evaluation's own folder.
    pub fn baseline(self, path: impl AsRef<Path>) -> Self {
        Self { baseline: Some(path.as_ref().to_owned()), ..self }
    }

    /// Runs each case this many times on each agent. The default is 1.
    pub fn repeats(self, repeats: u32) -> Self {
        Self { repeats: repeats.max(1), ..self }
    }

    /// Runs this many attempts at once. The default is 8.
    pub fn concurrency(self, attempts: usize) -> Self {
        Self { concurrency: attempts.max(1), ..self }
    }

    /// Shows `report` each attempt as it ends, with how many are done, and of how many.
    pub fn progress(self, report: impl FnMut(&Attempt, usize, usize) + Send + 'static) -> Self {
        Self { progress: Box::new(report), ..self }
    }

    fn check(&self) -> Result<(), String> {
        let (mut ids, mut names) = (HashSet::new(), HashSet::new());
        if self.cases.is_empty() || self.agents.is_empty() {
            return Err("an evaluation needs a case and an agent".into());
        } else if let Some((name, _)) = self.agents.iter().find(|(name, _)| !names.insert(name)) {
            return Err(format!("two agents are named `{name}`"));
        }
        self.cases.iter().try_for_each(|case| {
            let needs_judge =
                self.judge.is_none() && case.turns.iter().any(|turn| turn.expected.judge.is_some());
            let checked = if !ids.insert(&case.id) {
                Err("another has its id".into())
            } else if needs_judge {
                Err("it needs a judge, and the evaluation has none".into())
            } else {
                case.validate()
            };
            checked.map_err(|why| format!("the case `{}`: {why}", case.id))
        })
    }

    /// The attempts to make, by case and then by agent, so that the agents meet the same conditions.
    async fn plan(&mut self) -> Result<Vec<Job>> {
        let (mut setups, mut jobs) = (Vec::new(), Vec::new());
        for (_, agent) in &self.agents {
            setups.push(setup_of(agent).await);
        }
        for case in prepare(std::mem::take(&mut self.cases))? {
            let written = folder::fingerprint(&json!(case.case).to_string());
            for repeat in 1..=self.repeats {
                jobs.extend(self.agents.iter().zip(&setups).map(|(agent, setup)| Job {
                    case: case.clone(),
                    agent: agent.clone(),
                    repeat,
                    fingerprint: format!("{setup}{written}"),
                }));
            }
        }
        Ok(jobs)
    }

    async fn run(mut self) -> Result<Report> {
        self.check().map_err(EvalError::new)?;
        let (jobs, baseline, path) =
            (self.plan().await?, self.baseline.take(), self.folder.clone());
        let baseline = blocking(move || baseline.as_deref().map(folder::read).transpose()).await?;
        let fingerprints = jobs.iter().map(|job| (job.key(), job.fingerprint.clone())).collect();
        let (folder, mut done) = blocking(move || Folder::open(path, &fingerprints)).await?;

        let (resumed, folder, mut running) = (done.len(), Arc::new(folder), JoinSet::new());
        let mut waiting =
            Vec::from_iter(jobs.iter().filter(|job| !done.contains_key(&job.key())).cloned())
                .into_iter();
        loop {
            for job in waiting.by_ref().take(self.concurrency - running.len()) {
                running.spawn(job.run(self.judge.clone(), Arc::downgrade(&folder)));
            }
            let Some(ended) = running.join_next().await else { break };
            let attempt = ended.map_err(EvalError::new)??;
            (self.progress)(&attempt, done.len() + 1, jobs.len());
            done.insert(attempt.key(), attempt);
        }
        let attempts = Vec::from_iter(jobs.iter().filter_map(|job| done.remove(&job.key())));
        if attempts.iter().all(|attempt| attempt.verdict != Verdict::Outage) {
            blocking(move || folder.finish()).await?;
        }
        Ok(Report::new(attempts, baseline.unwrap_or_default(), resumed, self.folder))
    }
}

#[derive(Clone)]
struct Job {
    case: Arc<Prepared>,
    agent: (String, Agent),
    repeat: u32,
    fingerprint: String,
}

impl Job {
    fn key(&self) -> Key {
        (self.agent.0.clone(), self.case.case.id.clone(), self.repeat)
    }

    /// It does not keep the folder locked once the evaluation has been dropped.
    async fn run(self, judge: Option<Agent>, folder: Weak<Folder>) -> Result<Attempt> {
        let (attempt, runs) = self.case.attempt(&self.agent, self.repeat, judge.as_ref()).await;
        let stopped = || EvalError::new("the evaluation was stopped");
        blocking(move || {
            folder.upgrade().ok_or_else(stopped)?.add(self.fingerprint, attempt, &runs)
        })
        .await
    }
}

/// Cases that share their canned skills share the work of building them.
fn prepare(cases: Vec<Case>) -> Result<Vec<Arc<Prepared>>> {
    let mut prepared: Vec<Arc<Prepared>> = Vec::new();
    for case in cases {
        let skills =
            match prepared.last().filter(|last| Arc::ptr_eq(&last.case.skills, &case.skills)) {
                Some(last) => last.skills.clone(),
                None => {
                    let skills: Result<Arc<[Skill]>, _> =
                        case.skills.iter().filter_map(|skill| skill.skill()).collect();
                    skills.map_err(|error| {
                        EvalError::new(format!("the case `{}`: {error}", case.id))
                    })?
                }
            };
        prepared.push(Arc::new(Prepared { case, skills }));
    }
    Ok(prepared)
}

/// A fingerprint of what the agent's runs start from. The run is dropped before it does any work.
async fn setup_of(agent: &Agent) -> String {
    let setup = match agent.run("").events().next().await.map(|event| event.kind) {
        Some(EventKind::Started(setup)) => json!(setup).to_string(),
        _ => String::new(),
    };
    folder::fingerprint(&setup)
}

impl IntoFuture for Eval {
    type Output = Result<Report>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

impl fmt::Debug for Eval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Eval").field("folder", &self.folder).finish_non_exhaustive()
    }
}
