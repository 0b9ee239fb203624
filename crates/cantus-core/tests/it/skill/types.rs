//! Types such as users write, with serde's and schemars' attributes.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

types! {
    #[serde(rename_all = "snake_case")]
    pub(super) enum Speed {
        /// Documented variants come as a union of constants.
        Standard,
        Express,
        None,
    }

    #[serde(tag = "kind", rename_all = "snake_case")]
    pub(super) enum Figure {
        Point,
        Circle { radius: f64 },
        Rect(Size),
    }

    #[serde(tag = "op", content = "with")]
    pub(super) enum Step {
        Stop,
        Wait(u8),
    }

    pub(super) enum Command {
        Halt,
        Move { by: i8 },
        Say(String),
    }

    #[serde(untagged)]
    pub(super) enum Target {
        Id(u32),
        Named { name: String },
        Placed { row: u8, column: u8 },
    }

    pub(super) struct Size {
        pub(super) width: u8,
        #[serde(default = "one", rename = "h")]
        pub(super) height: u8,
    }

    pub(super) struct Meters(#[schemars(range(min = 0, max = 9000))] pub(super) f64);

    pub(super) struct Window {
        #[schemars(length(min = 1, max = 4), regex(pattern = r"^\D+$"))]
        pub(super) title: String,
        #[serde(flatten)]
        pub(super) size: Size,
        #[serde(flatten)]
        pub(super) step: Step,
    }

    pub(super) struct Tree {
        pub(super) value: i32,
        #[serde(default)]
        pub(super) children: Vec<Tree>,
    }

    /// Only what the quick path reads.
    pub(super) struct Plain {
        pub(super) text: String,
        pub(super) count: i64,
        pub(super) ratio: f32,
        pub(super) flag: Option<bool>,
        pub(super) speed: Speed,
        pub(super) pair: (u64, Meters),
        pub(super) scores: BTreeMap<String, u8>,
        pub(super) tree: Tree,
    }

    pub(super) struct Everything {
        pub(super) plain: Plain,
        pub(super) figures: Vec<Figure>,
        pub(super) command: Option<Command>,
        pub(super) target: Target,
        pub(super) window: Window,
        pub(super) by_id: BTreeMap<i32, BTreeSet<u8>>,
    }
}

fn one() -> u8 {
    1
}
