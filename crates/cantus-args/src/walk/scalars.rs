//! Booleans, numbers, text, enums, and values of any type.

use std::fmt::Write;

use serde_json::Value;

use super::{MAX_COERCIONS, Path, Step, Walk};
use crate::{
    Fault, FaultKind, Json, MAX_DEPTH,
    json::{separate, too_deep, write_key, write_string},
    nearest,
    plan::{Integer, NodeId, Number, Text},
    scalar,
    schema::Origin,
};

impl Walk<'_> {
    pub(super) fn boolean(&mut self, id: NodeId, json: &Json<'_>, path: &Path<'_>) {
        let exact = matches!(json, Json::Bool(_));
        match scalar::boolean(json).filter(|_| exact || self.mode.rules.coerce) {
            Some(value) => self.write(exact, json, path, |out| Json::Bool(value).write(out, 0)),
            None => self.refuse(FaultKind::Type, id, json, path),
        }
    }

    pub(super) fn integer(&mut self, id: NodeId, of: &Integer, json: &Json<'_>, path: &Path<'_>) {
        let exact = matches!(json, Json::Number(text) if scalar::is_plain_integer(text));
        let decimal = scalar::decimal(json).filter(|_| exact || self.mode.rules.coerce);
        let admits = |digits: &str| match self.mode.as_serde {
            true => digits.parse().is_ok_and(|value| of.of_type.contains(&value)),
            false => of.admits_digits(digits),
        };
        match decimal.as_deref().and_then(scalar::whole) {
            Some(digits) if admits(&digits) => {
                self.write(exact, json, path, |out| out.push_str(&digits));
            }
            Some(_) => self.refuse(FaultKind::Value, id, json, path),
            None => self.refuse(FaultKind::Type, id, json, path),
        }
    }

    pub(super) fn number(&mut self, id: NodeId, of: &Number, json: &Json<'_>, path: &Path<'_>) {
        let exact = matches!(json, Json::Number(_));
        let decimal = scalar::decimal(json).filter(|_| exact || self.mode.rules.coerce);
        let Some((value, text)) = decimal.and_then(|text| Some((text.parse().ok()?, text))) else {
            return self.refuse(FaultKind::Type, id, json, path);
        };
        let digits = scalar::is_plain_integer(&text).then(|| scalar::whole(&text)).flatten();
        let is_float = digits.as_ref().is_none_or(|d| scalar::is_exact(d, of.rounded(value)));
        // Only a skill that relies on a run-time schema for its types wants 1.0 for 1, and even
        // there a `number` may be a long id.
        let wants_float = self.plan.origin == Origin::Document && self.mode.rules.fill;
        let keep = of.bits.is_none() && !(wants_float && is_float);
        match digits.filter(|digits| keep && fits_64_bits(digits)) {
            _ if !self.mode.as_serde && !of.admits(value) => {
                self.refuse(FaultKind::Value, id, json, path)
            }
            Some(digits) => self.write(exact, json, path, |out| out.push_str(&digits)),
            None if !is_float && self.mode.as_serde => self.has_dropped = true,
            None if !is_float => self.report(|_| {
                let expected = "a number that a float holds without losing digits";
                Fault::new(FaultKind::Type, path.text(), expected, json.excerpt())
            }),
            None if exact && !scalar::is_plain_integer(&text) => self.out.push_str(&text),
            None => self.write(exact, json, path, |out| _ = write!(out, "{value:?}")),
        }
    }

    pub(super) fn text(&mut self, id: NodeId, of: &Text, json: &Json<'_>, path: &Path<'_>) {
        let text = match json {
            Json::Text(text) => text,
            Json::Number(text) if self.mode.rules.coerce && scalar::is_plain_integer(text) => text,
            _ => return self.refuse(FaultKind::Type, id, json, path),
        };
        if self.minds(of.length) && !of.admits(text) {
            return self.refuse(FaultKind::Value, id, json, path);
        }
        if let Some(format) = of.format.filter(|_| self.formats.len() < MAX_COERCIONS) {
            self.formats.push((path.text(), format));
        }
        self.write(matches!(json, Json::Text(_)), json, path, |out| write_string(text, out));
    }

    pub(super) fn choice(&mut self, id: NodeId, of: &[Value], json: &Json<'_>, path: &Path<'_>) {
        let Some(member) = self.choose(id, of, json, path).map(|index| &of[index]) else { return };
        self.write(scalar::is_member(json, member), json, path, |out| match member {
            Value::String(text) => write_string(text, out),
            other => _ = write!(out, "{other}"),
        });
    }

    /// Which member `json` is, or is the only one that it can be read as. Reports if none.
    pub(super) fn choose(
        &mut self,
        id: NodeId,
        members: &[Value],
        json: &Json<'_>,
        path: &Path<'_>,
    ) -> Option<usize> {
        if let Some(exact) = members.iter().position(|member| scalar::is_member(json, member)) {
            return Some(exact);
        }
        let mut readings = (0..members.len()).filter(|index| {
            self.mode.rules.coerce && scalar::reads_as_member(json, &members[*index])
        });
        if let (Some(only), None) = (readings.next(), readings.next()) {
            return Some(only);
        }
        let coerce = self.mode.rules.coerce;
        self.report(|plan| {
            let right_type = members.iter().any(|member| match (json, member) {
                (Json::Text(_), Value::Number(_)) => coerce && scalar::decimal(json).is_some(),
                (Json::Text(_), Value::String(_))
                | (Json::Number(_), Value::Number(_))
                | (Json::Bool(_), Value::Bool(_)) => true,
                _ => false,
            });
            let kind = if right_type { FaultKind::Value } else { FaultKind::Type };
            let mut fault = Fault::new(kind, path.text(), plan.describe(id), json.excerpt());
            if let Json::Text(text) = json {
                let words = members.iter().filter_map(Value::as_str);
                fault.suggestion = nearest(text, words).map(str::to_owned);
            }
            fault
        });
        None
    }

    /// Copies a value, unless a `serde_json::Value` would change a number in it.
    pub(super) fn any(&mut self, id: NodeId, json: &Json<'_>, path: &Path<'_>) {
        match json {
            Json::List(_) | Json::Object(_) if path.depth >= MAX_DEPTH => {
                self.fatal = Some(too_deep());
            }
            Json::List(items) => {
                self.out.push('[');
                for (index, item) in items.iter().enumerate() {
                    separate(&mut self.out);
                    self.value(id, item, &path.join(Step::Index(index)));
                }
                self.out.push(']');
            }
            Json::Object(members) => {
                self.out.push('{');
                for (key, value) in members {
                    write_key(key, &mut self.out);
                    self.value(id, value, &path.join(Step::Key(key)));
                }
                self.out.push('}');
            }
            Json::Number(text) if !survives(text) => self.refuse(FaultKind::Value, id, json, path),
            _ => json.write(&mut self.out, usize::MAX),
        }
    }

    /// Writes a value, and records a coercion unless it is `exact`ly what came.
    fn write(
        &mut self,
        exact: bool,
        json: &Json<'_>,
        path: &Path<'_>,
        value: impl FnOnce(&mut String),
    ) {
        let start = self.out.len();
        value(&mut self.out);
        if !exact {
            self.note_written(start, json, path);
        }
    }
}

fn fits_64_bits(digits: &str) -> bool {
    digits.parse::<i64>().is_ok() || digits.parse::<u64>().is_ok()
}

fn survives(number: &str) -> bool {
    fits_64_bits(number)
        || number.parse().is_ok_and(|float: f64| {
            float.is_finite()
                && (!scalar::is_plain_integer(number) || scalar::is_exact(number, float))
        })
}
