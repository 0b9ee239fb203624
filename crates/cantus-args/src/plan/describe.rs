//! What a node accepts, in words for a model.

use std::fmt::Display;

use super::{Count, Integer, Node, NodeId, Number, Object, Plan};

/// The most keys, values or names that one message lists.
const MAX_LISTED: usize = 30;

impl Plan {
    pub fn describe(&self, id: NodeId) -> String {
        self.describe_within(id, 2)
    }

    fn describe_within(&self, id: NodeId, levels: usize) -> String {
        match &self[id] {
            Node::Any => "any JSON value whose numbers fit in 64 bits".to_owned(),
            Node::Never => "nothing here".to_owned(),
            Node::Null => "null".to_owned(),
            Node::Bool => "true or false".to_owned(),
            Node::Integer(integer) => describe_integer(integer),
            Node::Number(number) => describe_number(number),
            Node::Text(text) => {
                let pattern = text.pattern.as_ref().map(|p| format!(" matching /{}/", p.source));
                let length = describe_count(text.length, "character");
                format!("a string{length}{}", pattern.unwrap_or_default())
            }
            Node::Choice(members) if members.len() == 1 => members[0].to_string(),
            Node::Choice(members) => format!("one of {}", listed(members)),
            Node::List(_) if levels == 0 => "a list".to_owned(),
            Node::List(list) if !list.prefix.is_empty() => {
                let elements = list.prefix.iter().map(|id| self.describe_within(*id, levels - 1));
                format!("a list [{}]", listed(elements))
            }
            Node::List(list) => format!(
                "a list{}{} (each {})",
                describe_count(list.count, "item"),
                if list.unique { " without repeats" } else { "" },
                self.describe_within(list.item, levels - 1),
            ),
            Node::Object(object) if object.fields.is_empty() => {
                format!("an object{}", describe_count(object.count, "key"))
            }
            Node::Object(object) => {
                let count = describe_count(object.count, "key");
                format!("an object{count} with {}", listed(object.labels()))
            }
            Node::Optional(inner) => format!("{}, or null", self.describe_within(*inner, levels)),
            Node::Union(union) => match &union.tag {
                Some((key, tags)) => format!("an object whose {key:?} is {}", self.describe(*tags)),
                None => {
                    let branches = union.branches.iter().take(MAX_LISTED);
                    let branches = branches.map(|id| self.describe_within(*id, levels));
                    branches.collect::<Vec<_>>().join(", or ")
                }
            },
        }
    }
}

impl Object {
    fn labels(&self) -> impl Iterator<Item = String> {
        self.fields.iter().map(|field| format!("{:?}", field.name))
    }

    pub fn describe_keys(&self) -> String {
        let patterns = self.patterns.iter().map(|(p, _)| format!("a key matching /{}/", p.source));
        match listed(self.labels().chain(patterns)) {
            none if none.is_empty() => "no keys".to_owned(),
            keys => format!("only {keys}"),
        }
    }
}

/// `items` with commas between them, and a count in place of all past the first few.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let first: Vec<_> = items.by_ref().take(MAX_LISTED).map(|item| item.to_string()).collect();
    match items.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

fn describe_range(min: Option<impl Display>, max: Option<impl Display>) -> String {
    match (min, max) {
        (Some(min), Some(max)) => format!(" from {min} to {max}"),
        (Some(min), None) => format!(" of at least {min}"),
        (None, Some(max)) => format!(" of at most {max}"),
        (None, None) => String::new(),
    }
}

fn clause(words: &str, value: Option<f64>) -> String {
    value.map(|value| format!(" {words} {value}")).unwrap_or_default()
}

fn describe_integer(&Integer { min, max, multiple_of, .. }: &Integer) -> String {
    let (min, max) = ((min > i128::MIN).then_some(min), (max < i128::MAX).then_some(max));
    let wide = min == Some(i64::MIN.into()) && max >= Some(i64::MAX.into());
    let range = if wide { " that fits in 64 bits".to_owned() } else { describe_range(min, max) };
    format!("an integer{range}{}", clause("divisible by", multiple_of))
}

fn describe_number(number: &Number) -> String {
    let clauses = [
        describe_range(number.min, number.max),
        clause("above", number.above),
        clause("below", number.below),
        clause("divisible by", number.multiple_of),
    ];
    format!("a number{}", clauses.concat())
}

fn describe_count(Count { min, max }: Count, unit: &str) -> String {
    let (range, last) = match (min, max) {
        (0, usize::MAX) => return String::new(),
        (min, usize::MAX) => (format!("at least {min}"), min),
        (0, max) => (format!("at most {max}"), max),
        _ if min == max => (min.to_string(), min),
        _ => (format!("{min} to {max}"), max),
    };
    format!(" of {range} {unit}{}", if last == 1 { "" } else { "s" })
}
