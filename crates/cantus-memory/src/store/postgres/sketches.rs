//! The sketches of large scopes, for approximate search. They are kept in this process, and the
//! server scores the entries that they pick. So one that is out of date picks in vain at worst.

use std::sync::{Arc, Mutex};

use super::{PostgresError, Session, search::ScopeRow};
use crate::{
    sketch::{MIN_ROWS, Sketch},
    store::Key,
    tasks::blocking,
    unpoisoned,
};

/// So many scopes keep their sketches.
const MAX_SCOPES: usize = 32;
/// So many keys are sketched in one statement.
const STEP: Key = 20_000;

type Shared = Arc<tokio::sync::Mutex<Option<ScopeSketch>>>;

/// By the scopes' ids, the most recently used last.
#[derive(Default)]
pub(super) struct Sketches(Mutex<Vec<(i64, Shared)>>);

struct ScopeSketch {
    sketch: Sketch,
    /// The key of each row.
    keys: Vec<Key>,
    /// How many entries those are, with any that have gone since.
    entries: usize,
    /// It has every vector up to this key.
    last_key: Key,
}

impl Sketches {
    /// The last key that is sketched, and those up to it that are worth scoring.
    pub(super) async fn pick(
        &self,
        session: &Session,
        scope: &ScopeRow,
        query: &[f32],
        limit: usize,
    ) -> Result<(Key, Vec<Key>), PostgresError> {
        let mut guard = self.get(scope.id).lock_owned().await;
        let mut sketch = match guard.take().filter(|old| old.entries <= 2 * scope.entries) {
            Some(sketch) => sketch,
            None => ScopeSketch::new(session, scope.id).await?,
        };
        while sketch.last_key < scope.encoded_key {
            sketch.extend(session, scope).await?;
        }
        let query = query.to_vec();
        let picked = blocking(move || {
            let ScopeSketch { sketch, keys, last_key, .. } = guard.insert(sketch);
            let rows = sketch.candidates(&query, limit);
            let mut picked = Vec::from_iter(rows.into_iter().map(|row| keys[row]));
            picked.dedup();
            Ok((*last_key, picked))
        });
        Ok(picked.await?)
    }

    fn get(&self, scope: i64) -> Shared {
        let mut all = unpoisoned(self.0.lock());
        let old = all.extract_if(.., |(id, _)| *id == scope).next();
        let sketch = old.map_or_else(Shared::default, |(_, sketch)| sketch);
        all.push((scope, sketch.clone()));
        if all.len() > MAX_SCOPES {
            all.remove(0);
        }
        sketch
    }
}

impl ScopeSketch {
    async fn new(session: &Session, scope: i64) -> Result<Self, PostgresError> {
        let sql = "SELECT coalesce(avg(embedding)::real[], '{}')
                   FROM (SELECT embedding FROM cantus_vectors WHERE scope = $1 LIMIT $2) AS v";
        let row = session.query(sql, &[&scope, &(MIN_ROWS as i64)]).await?.pop();
        let centre = row.map_or(Ok(Vec::new()), |row| row.try_get(0))?;
        Ok(Self { sketch: Sketch::new(centre), keys: Vec::new(), entries: 0, last_key: 0 })
    }

    async fn extend(&mut self, session: &Session, scope: &ScopeRow) -> Result<(), PostgresError> {
        // The first four bytes are the number of bits.
        let sql = "
            SELECT key, chunk,
                substr(varbit_send(binary_quantize(embedding - (SELECT $4::real[]::vector))), 5)
            FROM cantus_vectors WHERE scope = $1 AND key > $2 AND key <= $3 ORDER BY key, chunk";
        let (end, centre) = (scope.encoded_key.min(self.last_key + STEP), self.sketch.centre());
        for row in session.query(sql, &[&scope.id, &self.last_key, &end, &centre]).await? {
            self.keys.push(row.try_get(0)?);
            self.entries += usize::from(row.try_get::<_, i32>(1)? == 0);
            self.sketch.push_bits(row.try_get(2)?);
        }
        self.last_key = end;
        Ok(())
    }
}
