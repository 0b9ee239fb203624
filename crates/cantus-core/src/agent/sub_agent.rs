use serde_json::{Value, json};

use super::Agent;
use crate::{Context, Run, Skill, SkillError, Spec, driver::request_in};

impl Agent {
    /// Makes this agent another agent's skill, which takes one `request` and gives the answer.
    ///
    /// The sub-agent shares its caller's context, scope, events and journal. Its tokens count
    /// against its caller's, and when it pauses for approval so does its caller. A timeout on
    /// the skill becomes its [`max_time`](super::AgentBuilder::max_time).
    ///
    /// # Errors
    /// As for [`Skill::from_schema`].
    pub fn into_skill(
        self,
        name: impl Into<String>,
        description: impl Into<String>,
    ) -> Result<Skill, SkillError> {
        let schema = json!({
            "type": "object",
            "properties": {
                "request": {"type": "string", "description": "The task, with all that is needed to do it."}
            },
            "required": ["request"],
        });
        let agent = self.clone();
        // This runs only outside a loop, as when the skill is served over MCP.
        let alone = move |arguments: Value, context: Context| {
            let run = agent.run(request_in(&arguments)).within(context);
            async { Self::answer_of(&run.await.map_err(|error| error.to_string())?) }
        };
        let skill = Skill::from_schema(Spec::new(name, description, schema), alone)?;
        Ok(skill.with_extension(std::sync::Arc::new(self.0)))
    }

    fn answer_of(run: &Run) -> Result<String, String> {
        run.answer()
            .map(str::to_owned)
            .ok_or_else(|| crate::machine::prompts::no_answer(run.outcome()))
    }
}
