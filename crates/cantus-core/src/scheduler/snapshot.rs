use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Delegation, Scheduler};
use crate::machine::StoredTree;

/// The stored form of a [`Scheduler`] that has no work under way and no event to take.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    tree: StoredTree,
    delegations: BTreeMap<Arc<str>, Delegation>,
}

impl From<&Scheduler> for Snapshot {
    fn from(scheduler: &Scheduler) -> Self {
        Self { tree: scheduler.tree.clone().into(), delegations: scheduler.delegations.clone() }
    }
}

impl From<Snapshot> for Scheduler {
    fn from(Snapshot { tree, delegations }: Snapshot) -> Self {
        Self { delegations, ..Self::of(tree.into()) }
    }
}
