use std::collections::{BTreeMap, HashSet};

use cantus_core::memory::{Entry, MemoryErrorKind, Scope};

use super::{
    PostgresError, Session, delete, facet,
    postings::{MAX_POSTINGS, Postings},
    read, vectors,
};
use crate::store::{PAGE, PAGE_BYTES, Selection};

/// Entries of one scope that are inserted together, as the columns to send. They are numbered
/// from 1, and each of their facets has its entry's number beside it.
#[derive(Default)]
pub(super) struct Batch {
    ids: Vec<Vec<u8>>,
    texts: Vec<Vec<u8>>,
    times: Vec<i64>,
    metadata: Vec<Vec<u8>>,
    facet_owners: Vec<i64>,
    facets: Vec<Vec<u8>>,
    postings: Postings,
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
        self.ids.len() >= PAGE
            || self.postings.terms.len() >= MAX_POSTINGS
            || self.bytes >= PAGE_BYTES
    }

    fn push(&mut self, entry: &Entry) {
        self.ids.push(entry.id().into());
        self.texts.push(entry.text().into());
        self.times.push(entry.unix_micros());
        let metadata = serde_json::json!(entry.metadata()).to_string();
        self.bytes += entry.text().len() + metadata.len();
        self.metadata.push(metadata.into());
        self.postings.push(entry.text());

        let number = self.ids.len() as i64;
        self.facets.extend(entry.metadata().iter().map(facet));
        self.facet_owners.resize(self.facets.len(), number);
    }
}

/// Locks the scope, creating it if need be, and reserves `$2` keys.
const RESERVE_KEYS: &str = "
    INSERT INTO cantus_scopes AS s (name, last_key, entries, total_length, languages)
    VALUES ($1, $2, $2, $3, $4)
    ON CONFLICT (name) DO UPDATE
    SET last_key = s.last_key + $2, entries = s.entries + $2,
        total_length = s.total_length + $3, languages = s.languages | $4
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

/// A scope's row as it was before [`RESERVE_KEYS`].
struct LockedScope {
    id: i64,
    last_key: i64,
    entries: u64,
}

async fn lock_scope(
    session: &Session,
    name: &Scope,
    new: &Postings,
) -> Result<LockedScope, PostgresError> {
    let name = name.as_str().as_bytes();
    let (count, length) = (new.lengths.len() as i64, new.lengths.iter().map(|&it| i64::from(it)));
    let (length, languages) =
        (length.sum::<i64>(), new.languages.iter().fold(0, |all, it| all | it.0 as i32));
    let row = session.query(RESERVE_KEYS, &[&name, &count, &length, &languages]).await?.pop();
    let row = row.ok_or_else(|| {
        PostgresError::new(
            MemoryErrorKind::Incompatible,
            "a rule or trigger hid the scope's row".into(),
        )
    })?;
    let entries = row.try_get::<_, i64>(2)? as u64;
    Ok(LockedScope { id: row.try_get(0)?, last_key: row.try_get(1)?, entries })
}

/// Only a memory that `has_vectors` knows that their table exists.
pub(super) async fn insert(
    session: &Session,
    scopes: BTreeMap<Scope, Vec<Batch>>,
    has_vectors: bool,
) -> Result<(), PostgresError> {
    session.begin_write().await?;
    for (name, batches) in scopes {
        for batch in batches {
            insert_batch(session, &name, &batch, has_vectors).await?;
        }
    }
    session.execute("COMMIT").await
}

async fn insert_batch(
    session: &Session,
    name: &Scope,
    batch: &Batch,
    has_vectors: bool,
) -> Result<(), PostgresError> {
    let Batch { ids, texts, times, metadata, facet_owners, facets, postings, .. } = batch;
    let LockedScope { id: scope, last_key, entries } = lock_scope(session, name, postings).await?;
    let kept = match has_vectors && entries > 0 {
        true => vectors::of_same_texts(session, scope, ids, texts, last_key).await?,
        false => Vec::new(),
    };
    delete::entries(session, scope, ids).await?;
    #[rustfmt::skip]
    session.query(INSERT_ENTRIES, &[
        &scope, &last_key, ids, texts, times, metadata, &postings.lengths,
        facet_owners, facets, &postings.owners, &postings.terms,
    ]).await?;
    let keys = Vec::from_iter((last_key + 1..).take(ids.len()));
    postings.insert(session, &vec![scope; keys.len()], &keys).await?;
    vectors::insert(session, scope, &kept).await
}

pub(super) async fn delete(
    session: &Session,
    name: Scope,
    which: Selection,
) -> Result<u64, PostgresError> {
    session.begin_write().await?;
    // Unlike `SELECT FOR UPDATE`, this also waits for a first insert whose commit timed out here
    // and may still take effect.
    let scope = lock_scope(session, &name, &Postings::default()).await?;
    let (mut deleted, mut after) = (0, 0);
    match which {
        Selection::All => deleted = scope.entries,
        Selection::Id(id) => deleted = delete::entries(session, scope.id, &[id.into()]).await?,
        Selection::Matching(filter) => {
            while let page @ [.., (last, _)] = &read::page(session, &name, after).await?[..] {
                let admitted = page.iter().filter(|(_, entry)| filter.admits(entry));
                let ids = Vec::from_iter(admitted.map(|(_, entry)| entry.id().into()));
                deleted += delete::entries(session, scope.id, &ids).await?;
                after = *last;
            }
        }
    }
    if deleted == scope.entries {
        delete::scope(session, scope.id).await?;
    }
    session.execute(if deleted > 0 { "COMMIT" } else { "ROLLBACK" }).await?;
    Ok(deleted)
}
