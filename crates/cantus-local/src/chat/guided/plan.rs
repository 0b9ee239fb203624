//! What the planner decides for one turn.

use cantus_core::{Call, Spec};

/// Why a call that the model wanted is not made now.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Hold {
    /// The value of this parameter was made up.
    Missing(String),
    /// It failed with the value that it had for this parameter.
    Failed(String),
    /// It may need the result of another call.
    Later,
    Unchecked,
    /// It and another effect both hang on a condition, and may be on opposite sides of it.
    Unclear,
    Unmet,
    Unwanted,
}

#[derive(Default)]
pub(super) struct Plan<'a> {
    /// With none, it is time to answer.
    pub(super) calls: Vec<Call>,
    pub(super) held: Vec<(&'a Spec, Hold)>,
}

impl<'a> Plan<'a> {
    /// The skills to write calls for again, once there are results.
    pub(super) fn waiting(&self) -> Vec<&'a str> {
        let waits = self
            .held
            .iter()
            .filter(|(_, hold)| ![Hold::Unclear, Hold::Unmet, Hold::Unwanted].contains(hold));
        waits.map(|(skill, _)| &*skill.name).collect()
    }

    /// What the answer must own up to, a line for each skill.
    pub(super) fn unmade(&self) -> String {
        let line = |(skill, hold): &(&Spec, Hold)| {
            let reason = match hold {
                Hold::Missing(parameter) => &format!("the {parameter} is not known"),
                Hold::Unchecked | Hold::Unclear => "the condition could not be checked",
                Hold::Unmet => "the condition is not met",
                Hold::Unwanted => "the user did not ask for it",
                Hold::Later => "an earlier step did not succeed",
                Hold::Failed(_) => return None,
            };
            Some(format!("{} was not run: {reason}\n", skill.name))
        };
        self.held.iter().filter_map(line).collect()
    }
}
