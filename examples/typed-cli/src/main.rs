//! A command that turns a note into a typed value. It blocks, and has no async runtime of its own.
//!
//! ```sh
//! cargo run -p cantus-example-typed-cli -- --model ollama:llama3.2 '在鼎泰豐吃午餐，850 元'
//! ```
//!
//! It prints one line of JSON. If the model cannot give an expense, it says why and exits with 1.

use cantus::{model::Model, prelude::*};
use clap::Parser;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Reads an expense from a note, and prints it as JSON.
#[derive(Parser)]
struct Args {
    /// The model, such as openai:gpt-6-sol or ollama:llama3.2.
    #[arg(long)]
    model: String,
    /// A server to ask in place of the provider's own.
    #[arg(long)]
    base_url: Option<String>,
    /// What was bought, in any language.
    note: String,
}

// The doc comments here reach the model, as part of the schema.
/// Money that was spent.
#[derive(Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
struct Expense {
    /// Who was paid, if the note says.
    merchant: Option<String>,
    /// The total, in the note's own currency.
    #[schemars(range(min = 0))]
    amount: f64,
    category: Category,
}

#[derive(Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Category {
    Food,
    Travel,
    Other,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let model = cantus::model::from_name(&args.model, args.base_url.as_deref())?;
    println!("{}", serde_json::to_string(&read_expense(model, &args.note)?)?);
    Ok(())
}

fn read_expense(model: impl Model, note: &str) -> anyhow::Result<Expense> {
    let agent = Agent::builder(model).system("Read the expense in the user's note.").build();
    let run = cantus::blocking::wait(agent.run(note).answer_as::<Expense>())?;
    Ok(run.output()?)
}

#[cfg(test)]
mod tests {
    use cantus::testing::ScriptedModel;

    use super::*;

    const NEGATIVE: &str = r#"{"amount":-5,"category":"travel"}"#;

    #[test]
    fn a_near_miss_is_coerced() {
        let answer = r#"{"merchant":"鼎泰豐","amount":"850","category":"Food"}"#;
        let expense = read_expense(ScriptedModel::new().say(answer), "在鼎泰豐吃午餐，850 元");

        let merchant = Some("鼎泰豐".into());
        assert_eq!(expense.unwrap(), Expense { merchant, amount: 850.0, category: Category::Food });
    }

    #[test]
    fn a_wrong_answer_goes_back_to_the_model() {
        let model = ScriptedModel::new().say(NEGATIVE).say(r#"{"amount":5,"category":"travel"}"#);
        assert_eq!(read_expense(model.clone(), "Bus, 5").unwrap().amount, 5.0);

        let complaint = model.requests()[1].messages.last().unwrap().text();
        assert!(complaint.contains("`amount`"), "{complaint}");
    }

    #[test]
    fn three_wrong_answers_are_an_error_that_names_the_fault() {
        let model = ScriptedModel::new().say(NEGATIVE).say(NEGATIVE).say(NEGATIVE);
        let error = read_expense(model, "Bus, 5").unwrap_err().to_string();
        assert!(error.contains("`amount`"), "{error}");
    }
}
