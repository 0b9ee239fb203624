//! Calls and failures by skill. The table is bounded, since a model can invent any number of names.

use std::{collections::BTreeMap, sync::Arc};

use cantus_core::{CallResult, Failure};
use serde::Serialize;

use crate::run_state::OpenCall;

/// The most names that get a row.
const MAX_ROWS: usize = 2_000;

/// Past this many rows, a name that may be invented gets none, which leaves room for real ones.
const MAX_ROWS_FOR_INVENTED: usize = 100;

/// The row that counts all names without a row of their own. No skill can have this name.
const OTHERS: &str = "(others)";

#[derive(Clone, Debug, Default)]
pub(super) struct SkillTable {
    pub(super) calls: u64,
    pub(super) failures: u64,
    pub(super) rows: BTreeMap<Arc<str>, SkillStats>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct SkillStats {
    pub(super) calls: u64,
    pub(super) coerced: u64,
    pub(super) restarted: u64,
    pub(super) without_result: u64,
    pub(super) awaiting_result: u64,
    pub(super) failures_by_kind: BTreeMap<Failure, u64>,
    /// `None` if it never ran.
    pub(super) time_us: Option<u64>,
}

impl SkillTable {
    pub(super) fn add(&mut self, call: &OpenCall, result: Option<&CallResult>, now: u64) {
        let failure = result.and_then(|result| result.failure);
        self.calls += 1;
        self.failures += u64::from(failure.is_some());

        let may_be_invented = call.starts == 0 && !failure.is_some_and(proves_skill_exists);
        let room = if may_be_invented { MAX_ROWS_FOR_INVENTED } else { MAX_ROWS };
        let has_row = self.rows.len() < room || self.rows.contains_key(&call.name);
        let name = if has_row { call.name.clone() } else { OTHERS.into() };

        let row = self.rows.entry(name).or_default();
        row.calls += 1;
        row.coerced += u64::from(call.is_coerced);
        row.restarted += u64::from(call.starts > 1);
        row.without_result += u64::from(result.is_none() && !call.awaits_result);
        row.awaiting_result += u64::from(call.awaits_result);
        if let Some(failure) = failure {
            *row.failures_by_kind.entry(failure).or_default() += 1;
        }
        if let Some(time) = call.time(now) {
            row.time_us = Some(row.time_us.unwrap_or(0).saturating_add(time));
        }
    }
}

/// Whether a call that never started, and failed this way, must have named a real skill.
fn proves_skill_exists(failure: Failure) -> bool {
    match failure {
        Failure::Arguments | Failure::Denied => true,
        Failure::UnknownSkill
        | Failure::Error
        | Failure::Panic
        | Failure::Timeout
        | Failure::NotRun
        | Failure::Interrupted => false,
        _ => false,
    }
}
