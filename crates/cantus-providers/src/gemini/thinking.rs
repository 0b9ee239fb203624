//! An effort in the words of each series of models.

use serde_json::{Value, json};

/// The tokens that Gemini 2.5 may think for.
const BUDGETS: [(&str, u32); 5] =
    [("none", 0), ("minimal", 128), ("low", 2048), ("medium", 8192), ("high", 24_576)];
/// The least budget of a Pro model, which cannot stop thinking.
const LEAST_PRO_BUDGET: u32 = 128;
/// Parts of the names of models whose lowest level is `low`.
const WITHOUT_MINIMAL: [&str; 2] = ["-pro", "3.7-flash"];

pub(super) fn config(model: &str, effort: &str) -> Value {
    let effort = effort.to_lowercase();
    let budget = BUDGETS.iter().find(|(name, _)| *name == effort).map(|(_, tokens)| *tokens);
    let mut config = if model.starts_with("gemini-2.") {
        let least = if model.contains("-pro") { LEAST_PRO_BUDGET } else { 0 };
        // With -1, the model decides.
        json!({ "thinkingBudget": budget.map_or(-1, |tokens| i64::from(tokens.max(least))) })
    } else {
        let level = match effort.as_str() {
            "none" | "minimal" if WITHOUT_MINIMAL.iter().any(|it| model.contains(it)) => "low",
            "none" => "minimal",
            level => level,
        };
        json!({ "thinkingLevel": level.to_uppercase() })
    };
    if effort != "none" {
        config["includeThoughts"] = true.into();
    }
    config
}
