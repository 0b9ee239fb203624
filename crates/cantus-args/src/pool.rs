use std::{
    any::{Any, TypeId},
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{ArgsError, parse_param};

/// A sweep of fewer entries than this is not worth its time.
const MIN_SWEEP: usize = 64;

/// Shares parsed values for as long as anyone holds them. Clones share the pool.
///
/// It pays for a large value that many calls hold at once, and not for a number.
///
/// ```
/// # use cantus_args::ParamPool;
/// let pool = ParamPool::new();
/// let first = pool.parse::<Vec<u32>>("[1, 2, 3]")?;
/// assert!(std::sync::Arc::ptr_eq(&first, &pool.parse("[1, 2, 3]")?));
/// # Ok::<(), cantus_args::ArgsError>(())
/// ```
#[derive(Clone, Default)]
pub struct ParamPool(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    by_type: HashMap<TypeId, HashMap<Box<str>, Weak<dyn Any + Send + Sync>>>,
    /// Entries that may be added before the dead are swept out.
    until_sweep: usize,
}

impl Entries {
    fn get<T: Send + Sync + 'static>(&self, raw: &str) -> Option<Arc<T>> {
        self.by_type.get(&TypeId::of::<T>())?.get(raw)?.upgrade()?.downcast().ok()
    }

    /// Drops the dead, and gives how many are left. Waiting for as many again keeps the cost of
    /// sweeping constant for each entry.
    fn sweep(&mut self) -> usize {
        for values in self.by_type.values_mut() {
            values.retain(|_, value| value.strong_count() > 0);
            values.shrink_to(MIN_SWEEP);
        }
        let live = self.by_type.values().map(HashMap::len).sum();
        self.until_sweep = MIN_SWEEP.max(live);
        live
    }
}

impl ParamPool {
    /// An empty pool.
    pub fn new() -> Self {
        Self::default()
    }

    /// The value that someone still holds for this type and text, or else a new one.
    ///
    /// # Errors
    /// As for [`parse_param`].
    pub fn parse<T>(&self, raw: &str) -> Result<Arc<T>, ArgsError>
    where
        T: DeserializeOwned + JsonSchema + Send + Sync + 'static,
    {
        if let Some(shared) = self.entries().get(raw) {
            return Ok(shared);
        }
        // Parsing runs the user's code and may be slow, so it holds no lock.
        let value = Arc::new(parse_param::<T>(raw)?);
        let mut entries = self.entries();
        if let Some(raced) = entries.get(raw) {
            return Ok(raced);
        }
        if entries.until_sweep == 0 {
            entries.sweep();
        }
        entries.until_sweep -= 1;
        let weak = Arc::downgrade(&value);
        entries.by_type.entry(TypeId::of::<T>()).or_default().insert(raw.into(), weak);
        Ok(value)
    }

    /// How many values are still held by someone.
    pub fn live(&self) -> usize {
        self.entries().sweep()
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for ParamPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParamPool").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dead_entries_do_not_pile_up() {
        let pool = ParamPool::new();
        for number in 0..10_000 {
            pool.parse::<u32>(&number.to_string()).unwrap();
        }
        assert!(pool.entries().by_type[&TypeId::of::<u32>()].len() <= MIN_SWEEP);
    }
}
