use std::collections::{BTreeMap, HashSet};

use cantus_core::memory::{Entry, Forget, MemoryErrorKind, Scope};

use super::{PostgresError, Session, check_model, delete, facet};
use crate::{
    keywords::Terms,
    store::{EncodedBatch, PAGE, PAGE_BYTES},
};

/// The most postings in one statement, so that a large write does not need a long deadline.
pub(super) const MAX_POSTINGS: usize = 50_000;

/// Entries of one scope that are inserted together, as the columns to send. They are numbered
/// from 1, and each of their facets and postings has its entry's number beside it.
#[derive(Default)]
pub(super) struct Batch {
    ids: Vec<Vec<u8>>,
    texts: Vec<Vec<u8>>,
    times: Vec<i64>,
    metadata: Vec<Vec<u8>>,
    lengths: Vec<i32>,
    facet_owners: Vec<i64>,
    facets: Vec<Vec<u8>>,
    term_owners: Vec<i64>,
    terms: Vec<Vec<u8>>,
    term_counts: Vec<i32>,
    bytes: usize,
}

impl Batch {
    /// Checks `entries` and cuts them into batches. These are in the order of their scopes, so
    /// that writers who lock several cannot deadlock.
    pub(super) fn split(entries: Vec<Entry>) -> crate::Result<BTreeMap<Scope, Vec<Self>>> {
        entries.iter().try_for_each(Entry::check)?;
        let mut seen = HashSet::new();
        let newest = entries.iter().rev().filter(|entry| seen.insert((entry.scope(), entry.id())));
        let mut scopes = BTreeMap::<Scope, Vec<Self>>::new();
        for entry in newest.collect::<Vec<_>>().into_iter().rev() {
            let batches = scopes.entry(entry.scope().clone()).or_default();
            let mut batch = batches.pop_if(|last| !last.is_full()).unwrap_or_default();
            batch.push(entry);
            batches.push(batch);
        }
        Ok(scopes)
    }

    fn is_full(&self) -> bool {
        self.ids.len() >= PAGE || self.terms.len() >= MAX_POSTINGS || self.bytes >= PAGE_BYTES
    }

    fn push(&mut self, entry: &Entry) {
        let terms = Terms::of_entry(entry.text());
        self.ids.push(entry.id().into());
        self.texts.push(entry.text().into());
        self.times.push(entry.unix_micros());
        let metadata = serde_json::json!(entry.metadata()).to_string();
        self.bytes += entry.text().len() + metadata.len();
        self.metadata.push(metadata.into());
        self.lengths.push(terms.length() as i32);

        let number = self.ids.len() as i64;
        self.facets.extend(entry.metadata().iter().map(facet));
        self.facet_owners.resize(self.facets.len(), number);
        let mut terms: Vec<&str> = terms.iter().collect();
        terms.sort_unstable();
        for repeats in terms.chunk_by(|a, b| a == b) {
            self.term_owners.push(number);
            self.terms.push(repeats[0].into());
            self.term_counts.push(repeats.len() as i32);
        }
    }
}

/// Locks the scope, creating it if need be, and reserves `$2` keys.
const RESERVE_KEYS: &str = "
    INSERT INTO cantus_scopes AS s (name, last_key, entries, length) VALUES ($1, $2, $2, $3)
    ON CONFLICT (name) DO UPDATE
    SET last_key = s.last_key + $2, entries = s.entries + $2, length = s.length + $3
    RETURNING scope, last_key - $2, entries - $2";

const INSERT_ENTRIES: &str = "
    INSERT INTO cantus_entries
    SELECT $1::bigint, $2::bigint + n, unix_micros, length, id, text, metadata,
           coalesce(facets, '{}'), coalesce(terms, '{}')
    FROM unnest($3::bytea[], $4::bytea[], $5::bigint[], $6::bytea[], $7::integer[])
        WITH ORDINALITY AS e (id, text, unix_micros, metadata, length, n)
    FULL JOIN (
        SELECT n, array_agg(facet) AS facets
        FROM unnest($8::bigint[], $9::bytea[]) AS f (n, facet) GROUP BY n
    ) AS f USING (n)
    FULL JOIN (
        SELECT n, array_agg(term) AS terms
        FROM unnest($10::bigint[], $11::bytea[]) AS t (n, term) GROUP BY n
    ) AS t USING (n)";

const INSERT_POSTINGS: &str = "
    INSERT INTO cantus_postings
    SELECT $1::bigint, $2::bigint + n, count, ($3::integer[])[n], term
    FROM unnest($4::bigint[], $5::bytea[], $6::integer[]) AS p (n, term, count)";

/// A scope's row as it was before [`RESERVE_KEYS`].
struct LockedScope {
    id: i64,
    last_key: i64,
    entries: u64,
}

async fn lock_scope(
    session: &Session,
    name: &Scope,
    new_entries: i64,
    new_length: i64,
) -> Result<LockedScope, PostgresError> {
    let name = name.as_str().as_bytes();
    let row = session.query(RESERVE_KEYS, &[&name, &new_entries, &new_length]).await?.pop();
    let row = row.ok_or_else(|| {
        PostgresError::new(
            MemoryErrorKind::Incompatible,
            "a rule or trigger hid the scope's row".into(),
        )
    })?;
    let entries = row.try_get::<_, i64>(2)? as u64;
    Ok(LockedScope { id: row.try_get(0)?, last_key: row.try_get(1)?, entries })
}

pub(super) async fn insert(
    session: &Session,
    scopes: BTreeMap<Scope, Vec<Batch>>,
) -> Result<(), PostgresError> {
    session.begin_write().await?;
    for (name, batches) in scopes {
        for batch in batches {
            insert_batch(session, &name, &batch).await?;
        }
    }
    session.execute("COMMIT").await
}

async fn insert_batch(session: &Session, name: &Scope, batch: &Batch) -> Result<(), PostgresError> {
    let Batch { ids, texts, times, metadata, lengths, .. } = batch;
    let Batch { facet_owners, facets, term_owners, terms, term_counts, .. } = batch;
    let length = lengths.iter().copied().map(i64::from).sum();
    let LockedScope { id: scope, last_key, .. } =
        lock_scope(session, name, ids.len() as i64, length).await?;
    delete::entries(session, scope, ids).await?;
    #[rustfmt::skip]
    session.query(INSERT_ENTRIES, &[
        &scope, &last_key, ids, texts, times, metadata, lengths,
        facet_owners, facets, term_owners, terms,
    ]).await?;
    for start in (0..terms.len()).step_by(MAX_POSTINGS) {
        let part = start..terms.len().min(start + MAX_POSTINGS);
        let (owners, counts) = (&term_owners[part.clone()], &term_counts[part.clone()]);
        let terms = &terms[part];
        session
            .query(INSERT_POSTINGS, &[&scope, &last_key, lengths, &owners, &terms, &counts])
            .await?;
    }
    Ok(())
}

pub(super) async fn delete(session: &Session, what: Forget) -> Result<u64, PostgresError> {
    session.begin_write().await?;
    // Unlike `SELECT FOR UPDATE`, this also waits for a first insert whose commit timed out here
    // and may still take effect.
    let scope = lock_scope(session, what.scope(), 0, 0).await?;
    let deleted = match what.id() {
        Some(id) => delete::entries(session, scope.id, &[id.into()]).await?,
        None => scope.entries,
    };
    if deleted == scope.entries {
        delete::scope(session, scope.id).await?;
    }
    session.execute(if deleted > 0 { "COMMIT" } else { "ROLLBACK" }).await?;
    Ok(deleted)
}

const INSERT_VECTORS: &str = "
    INSERT INTO cantus_vectors
    SELECT $1::bigint, key, chunk, ($4::real[])[(n - 1) * $5::bigint + 1 : n * $5]::vector
    FROM unnest($2::bigint[], $3::integer[]) WITH ORDINALITY AS v (key, chunk, n)
    WHERE (SELECT true FROM cantus_entries AS e WHERE e.scope = $1 AND e.key = v.key)
    ON CONFLICT DO NOTHING";

pub(super) async fn store_vectors(
    session: &Session,
    encoded: EncodedBatch,
) -> Result<(), PostgresError> {
    /// How many vectors go in one statement.
    const VECTORS: usize = 256;
    let EncodedBatch { model, generation: scope, has_skipped, entries } = encoded;
    session.begin_write().await?;
    // `encoded_key` stays before a refused entry, so that any process can try it again.
    let encoded_key = entries.last().map(|&(key, _)| key).filter(|_| !has_skipped);
    let sql = "UPDATE cantus_scopes SET encoded_key = greatest(encoded_key, $2) WHERE scope = $1";
    session.query(sql, &[&scope, &encoded_key]).await?;
    if let Some(model) = model {
        let sql =
            "INSERT INTO cantus_model (name, dimension) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        session.query(sql, &[&model.name, &(model.dimension as i32)]).await?;
        check_model(session, &model).await?;

        let mut rows = Vec::new();
        for (key, chunks) in &entries {
            rows.extend((0_i32..).zip(chunks).map(|(chunk, vector)| (*key, chunk, vector)));
        }
        for rows in rows.chunks(VECTORS) {
            let (keys, chunks): (Vec<_>, Vec<_>) = rows.iter().map(|row| (row.0, row.1)).unzip();
            let numbers: Vec<f32> = rows.iter().flat_map(|row| row.2).copied().collect();
            let dimension = model.dimension as i64;
            session.query(INSERT_VECTORS, &[&scope, &keys, &chunks, &numbers, &dimension]).await?;
        }
    }
    session.execute("COMMIT").await
}
