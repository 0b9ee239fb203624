//! Writes the `.proto` file.

use serde_json::Value;

use super::{
    Layout,
    layout::{Label, Message, Type},
    names::{Names, snake},
};
use crate::{
    Plan,
    plan::{Node, NodeId, Width},
};

impl Layout {
    pub fn render(&self, plan: &Plan, name: &str, description: &str, schema: &Value) -> String {
        let package = snake(name, "skill");
        let mut proto = format!("syntax = \"proto3\";\n\npackage cantus.{package};\n");
        for (index, message) in self.messages.iter().enumerate() {
            proto += "\n";
            let (description, schema) =
                if index == 0 { (description, schema) } else { ("", &Value::Null) };
            proto += &comment("", description);
            proto += &self.message(plan, message, schema);
        }
        // Enum values share the scope of their enum's siblings.
        let mut values = Names::default();
        for (name, node) in &self.enums {
            proto += "\n";
            proto += &enumeration(plan, name, *node, &mut values);
        }
        proto
    }

    fn message(&self, plan: &Plan, message: &Message, schema: &Value) -> String {
        let mut text = format!("message {} {{\n", message.name);
        let mut names = Names::default();
        for (index, slot) in message.slots.iter().enumerate() {
            let name = names.claim(&snake(&slot.name, "field"));
            if let (Node::Object(object), false) = (&plan[message.node], message.is_wrapper) {
                let field = &object.fields[index];
                let description = &schema["properties"][&field.name]["description"];
                text += &comment("  ", description.as_str().unwrap_or(""));
                let presence = match &field.default {
                    Some(default) => format!("Default {default}"),
                    None if field.required => "Required".to_owned(),
                    None => "Optional".to_owned(),
                };
                let key = if name == field.name {
                    String::new()
                } else {
                    format!(", as {:?}", field.name)
                };
                text += &comment("  ", &format!("{presence}{key}: {}.", plan.describe(slot.node)));
            }
            let ty = self.type_name(slot.ty);
            let declaration = match slot.label {
                // Without `optional`, a zero could not be told from an absent field.
                Label::Single => format!("optional {ty}"),
                Label::Repeated => format!("repeated {ty}"),
                Label::Map => format!("map<string, {ty}>"),
            };
            text += &format!("  {declaration} {name} = {};\n", slot.number);
        }
        text + "}\n"
    }

    pub(super) fn type_name(&self, ty: Type) -> &str {
        match ty {
            Type::Bool => "bool",
            Type::Integer(Width::I32) => "int32",
            Type::Integer(Width::U32) => "uint32",
            Type::Integer(Width::U64) => "uint64",
            Type::Integer(Width::I64 | Width::Wide) => "int64",
            Type::Float => "float",
            Type::Double => "double",
            Type::Text => "string",
            Type::Enum(index) => &self.enums[index].0,
            Type::Message(index) => &self.messages[index].name,
        }
    }
}

fn enumeration(plan: &Plan, name: &str, node: NodeId, values: &mut Names) -> String {
    let members = if let Node::Choice(members) = &plan[node] { members.as_slice() } else { &[] };
    let members = members.iter().filter_map(|member| member.as_str());
    let mut text = format!("enum {name} {{\n");
    for (number, member) in std::iter::once("unspecified").chain(members).enumerate() {
        let word = snake(member, "value");
        let value = values.claim(&format!("{}_{word}", snake(name, "")).to_ascii_uppercase());
        if word != member {
            text += &comment("  ", &format!("{member:?}"));
        }
        text += &format!("  {value} = {number};\n");
    }
    text + "}\n"
}

fn comment(indent: &str, text: &str) -> String {
    let lines = text.split(char::is_control).filter(|line| !line.is_empty());
    lines.map(|line| format!("{indent}// {line}\n")).collect()
}
