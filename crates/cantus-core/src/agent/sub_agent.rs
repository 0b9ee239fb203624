use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::Agent;
use crate::{
    Context, Output, Skill, SkillError, Spec,
    args::Shape,
    config::{SubAgent, Typed},
    machine::prompts,
    run::output::{self, OutputType},
};

impl Agent {
    /// Makes this agent another agent's skill, which takes one `request` and gives the answer.
    ///
    /// The sub-agent shares its caller's context, scope, events and journal. Its tokens count
    /// against its caller's, and when it pauses so does its caller. A timeout on the skill becomes
    /// its [`max_time`](super::AgentBuilder::max_time).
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
        self.into_skill_of(Spec::new(name, description, schema), None)
    }

    /// Like [`into_skill`](Self::into_skill), for a skill whose parameters are the fields of the
    /// struct `In`. This agent gets them as JSON, and must answer with an `Out`.
    ///
    /// # Errors
    /// If `In` is no struct, or either type cannot be shown to a model.
    pub fn into_typed_skill<In, Out>(
        self,
        name: impl Into<String>,
        description: impl Into<String>,
    ) -> Result<Skill, SkillError>
    where
        In: DeserializeOwned + JsonSchema,
        Out: DeserializeOwned + JsonSchema + Serialize,
    {
        let (name, output) = (name.into(), OutputType::of::<Out>());
        let shape = (output.spec)().and_then(|_| Shape::<In>::new());
        let shape = shape.map_err(|reason| SkillError::new(&name, reason))?;
        let read = |answer: &str| Output::serialized(&output::parse::<Out>(answer)?.0);
        self.into_skill_of(
            Spec::of(&name, &description.into(), &shape),
            Some(Typed { output, read }),
        )
    }

    fn into_skill_of(self, spec: Spec, typed: Option<Typed>) -> Result<Skill, SkillError> {
        let sub_agent = Arc::new(SubAgent { agent: self.0.clone(), typed });
        let behind = sub_agent.clone();
        // This runs only outside a loop, as when the skill is served over MCP.
        let alone = move |arguments: Value, context: Context| {
            let run = self.run(behind.request(&arguments)).within(&context);
            let (run, behind) = (run.answer_with(typed.map(|typed| typed.output)), behind.clone());
            async move {
                let run = run.await.map_err(|error| error.to_string())?;
                behind.result(run.answer().ok_or_else(|| prompts::no_answer(run.outcome()))?)
            }
        };
        Ok(Skill::from_schema(spec, alone)?.with_extension(sub_agent))
    }
}
