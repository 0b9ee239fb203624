//! Fills a skill's typed slots from a call.

use std::{any::Any, collections::BTreeMap};

use serde_json::value::RawValue;

use super::{slots::Slots, source::Walked};
use crate::args::{
    Fault, Plan, cut,
    reader::{Key, Reader},
};
#[cfg(feature = "protobuf")]
use crate::protobuf::{Layout, reader::Fields};

/// The typed arguments of one call.
pub(super) type Arguments = Box<dyn Any + Send>;

/// [`Slots`] with their types hidden.
///
/// A method gives nothing if it is in doubt, or has added to `faults` what a type's own
/// `Deserialize` or a custom check objects to.
pub(super) trait Binder: Send + Sync {
    /// From JSON that is checked as it is read.
    fn bind_json(&self, plan: &Plan, json: &str, faults: &mut Vec<Fault>) -> Option<Arguments>;

    /// From JSON that has passed the walk.
    fn bind_clean(&self, plan: &Plan, json: &str, faults: &mut Vec<Fault>) -> Option<Arguments>;

    /// From a message that is checked as it is read. Any objection is a doubt.
    #[cfg(feature = "protobuf")]
    fn bind_protobuf(&self, plan: &Plan, layout: &Layout, message: &[u8]) -> Option<Arguments>;
}

impl<S: Slots> Binder for S {
    fn bind_json(&self, plan: &Plan, json: &str, faults: &mut Vec<Fault>) -> Option<Arguments> {
        let mut cells = Box::<S::Cells>::default();
        let mut reader = Reader::new(plan, json).ok()?;
        let mut members = reader.members(plan.parameters()?).ok()?;
        while let Some(key) = members.key().ok()? {
            let Key::Field(index) = key else { return None };
            self.fill(&mut cells, index, members.value()).ok()?;
        }
        reader.finish().ok()?;
        complete(self, cells, json, faults)
    }

    fn bind_clean(&self, plan: &Plan, json: &str, faults: &mut Vec<Fault>) -> Option<Arguments> {
        let (mut cells, members) = (Box::<S::Cells>::default(), split(json)?);
        for (index, field) in plan.parameters()?.fields.iter().enumerate() {
            let Some(value) = members.get(&field.name) else { continue };
            let source = Walked { json: value.get(), name: &field.name, faults };
            self.fill(&mut cells, index, source).ok()?;
        }
        complete(self, cells, json, faults)
    }

    #[cfg(feature = "protobuf")]
    fn bind_protobuf(&self, plan: &Plan, layout: &Layout, message: &[u8]) -> Option<Arguments> {
        let mut cells = Box::<S::Cells>::default();
        let mut fields = Fields::root(plan, layout, message).ok()?;
        while let Some(index) = fields.next_field().ok()? {
            self.fill(&mut cells, index, fields.value()).ok()?;
        }
        complete(self, cells, "", &mut Vec::new())
    }
}

#[inline(always)]
fn complete<S: Slots>(
    slots: &S,
    mut cells: Box<S::Cells>,
    json: &str,
    faults: &mut Vec<Fault>,
) -> Option<Arguments> {
    if slots.complete(&mut cells, faults).is_ok() && faults.is_empty() {
        return Some(cells);
    }
    quote(json, faults);
    None
}

fn split(json: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(json).ok()
}

/// Adds what came to the faults of custom checks, which see only typed values.
#[cold]
fn quote(json: &str, faults: &mut [Fault]) {
    let members = split(json).unwrap_or_default();
    for fault in faults {
        fault.found = cut(members.get(&fault.path).map_or("nothing", |raw| raw.get()));
    }
}
