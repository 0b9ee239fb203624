use std::collections::{BTreeMap, HashSet};

use cantus_core::memory::{Entry, Forget, Scope};
use deadpool_postgres::{Object, Transaction};

use super::{Fault, begin_write, check_model, facet, query};
use crate::{keywords::Terms, store::Encoded};

/// The entries that one insert adds to one scope, as the columns to send. Entries are numbered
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
}

impl Batch {
    /// In the order of the scopes, so that writers who lock several cannot deadlock.
    pub(super) fn for_each_scope(entries: Vec<Entry>) -> BTreeMap<Scope, Self> {
        let mut seen = HashSet::new();
        let newest = entries.iter().rev().filter(|entry| seen.insert((entry.scope(), entry.id())));
        let mut batches = BTreeMap::<Scope, Self>::new();
        for entry in newest.collect::<Vec<_>>().into_iter().rev() {
            batches.entry(entry.scope().clone()).or_default().push(entry);
        }
        batches
    }

    fn push(&mut self, entry: &Entry) {
        let terms = Terms::of_entry(entry.text());
        self.ids.push(entry.id().into());
        self.texts.push(entry.text().into());
        self.times.push(entry.unix_micros());
        self.metadata.push(serde_json::json!(entry.metadata()).to_string().into());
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

const RESERVE_KEYS: &str = "
    INSERT INTO cantus_scopes AS s (name, last_key, entries, length) VALUES ($1, $2, $2, $3)
    ON CONFLICT (name) DO UPDATE
    SET last_key = s.last_key + $2, entries = s.entries + $2, length = s.length + $3
    RETURNING scope, last_key - $2";

const INSERT_ENTRIES: &str = "
    WITH postings AS (
        SELECT * FROM unnest($10::bigint[], $11::bytea[], $12::integer[]) AS p (n, term, count)
    ), indexed AS (
        INSERT INTO cantus_postings
        SELECT $1::bigint, $2::bigint + n, count, ($7::integer[])[n], term FROM postings
    )
    INSERT INTO cantus_entries
    SELECT $1, $2 + n, unix_micros, length, id, text, metadata,
           coalesce(facets, '{}'), coalesce(terms, '{}')
    FROM unnest($3::bytea[], $4::bytea[], $5::bigint[], $6::bytea[], $7)
        WITH ORDINALITY AS e (id, text, unix_micros, metadata, length, n)
    FULL JOIN (SELECT n, array_agg(term) AS terms FROM postings GROUP BY n) AS t USING (n)
    FULL JOIN (
        SELECT n, array_agg(facet) AS facets
        FROM unnest($8::bigint[], $9::bytea[]) AS f (n, facet) GROUP BY n
    ) AS f USING (n)";

pub(super) async fn insert(
    mut client: Object,
    batches: BTreeMap<Scope, Batch>,
) -> Result<(), Fault> {
    let transaction = begin_write(&mut client).await?;
    for (name, batch) in batches {
        let count = batch.ids.len() as i64;
        let length: i64 = batch.lengths.iter().copied().map(i64::from).sum();
        let name = name.as_str().as_bytes();
        for row in query(&transaction, RESERVE_KEYS, &[&name, &count, &length]).await? {
            let (scope, last_key): (i64, i64) = (row.try_get(0)?, row.try_get(1)?);
            delete_entries(&transaction, scope, &batch.ids).await?;
            let Batch { ids, texts, times, metadata, lengths, .. } = &batch;
            let Batch { facet_owners, facets, term_owners, terms, term_counts, .. } = &batch;
            #[rustfmt::skip]
            query(&transaction, INSERT_ENTRIES, &[
                &scope, &last_key, ids, texts, times, metadata, lengths,
                facet_owners, facets, term_owners, terms, term_counts,
            ]).await?;
        }
    }
    Ok(transaction.commit().await?)
}

/// Deletes those of `ids` that exist, from a scope that is locked, and says how many did.
async fn delete_entries(
    transaction: &Transaction<'_>,
    scope: i64,
    ids: &[Vec<u8>],
) -> Result<u64, Fault> {
    let sql = "DELETE FROM cantus_entries WHERE scope = $1 AND id = ANY($2)
               RETURNING key, terms, length::bigint";
    let rows = query(transaction, sql, &[&scope, &ids]).await?;
    for row in &rows {
        let (key, terms, length): (i64, Vec<&[u8]>, i64) =
            (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
        let sql = "
            WITH unindexed AS (
                DELETE FROM cantus_postings WHERE scope = $1 AND term = ANY($2) AND key = $3
            )
            UPDATE cantus_scopes SET entries = entries - 1, length = length - $4 WHERE scope = $1";
        query(transaction, sql, &[&scope, &terms, &key, &length]).await?;
    }
    Ok(rows.len() as u64)
}

pub(super) async fn delete(mut client: Object, what: Forget) -> Result<u64, Fault> {
    let transaction = begin_write(&mut client).await?;
    let sql = "SELECT scope, entries FROM cantus_scopes WHERE name = $1 FOR UPDATE";
    let Some(row) = query(&transaction, sql, &[&what.scope().as_str().as_bytes()]).await?.pop()
    else {
        return Ok(0);
    };
    let (scope, entries): (i64, u64) = (row.try_get(0)?, row.try_get::<_, i64>(1)? as u64);
    let deleted = match what.id() {
        Some(id) => delete_entries(&transaction, scope, &[id.into()]).await?,
        None => entries,
    };
    if deleted == entries {
        let sql = "
            WITH unindexed AS (DELETE FROM cantus_postings WHERE scope = $1),
                 emptied AS (DELETE FROM cantus_entries WHERE scope = $1)
            DELETE FROM cantus_scopes WHERE scope = $1";
        query(&transaction, sql, &[&scope]).await?;
    }
    transaction.commit().await?;
    Ok(deleted)
}

const INSERT_VECTORS: &str = "
    INSERT INTO cantus_vectors
    SELECT $1::bigint, key, chunk, ($4::real[])[(n - 1) * $5::bigint + 1 : n * $5]::vector
    FROM unnest($2::bigint[], $3::integer[]) WITH ORDINALITY AS v (key, chunk, n)
    WHERE (SELECT true FROM cantus_entries AS e WHERE e.scope = $1 AND e.key = v.key)
    ON CONFLICT DO NOTHING";

pub(super) async fn keep_vectors(mut client: Object, encoded: Encoded) -> Result<(), Fault> {
    let Encoded { model, era: scope, entries } = encoded;
    let transaction = begin_write(&mut client).await?;
    let sql = "UPDATE cantus_scopes SET encoded_key = greatest(encoded_key, $2) WHERE scope = $1";
    query(&transaction, sql, &[&scope, &entries.last().map(|(key, _)| key)]).await?;
    if let Some(model) = model {
        let sql =
            "INSERT INTO cantus_model (name, dimension) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        query(&transaction, sql, &[&model.name, &(model.dimension as i32)]).await?;
        check_model(&transaction, &model).await?;

        let rows =
            entries.iter().flat_map(|(key, chunks)| (0..chunks.len() as i32).map(|n| (*key, n)));
        let (keys, chunks): (Vec<i64>, Vec<i32>) = rows.unzip();
        let numbers: Vec<f32> =
            entries.into_iter().flat_map(|(_, chunks)| chunks).flatten().collect();
        let dimension = model.dimension as i64;
        query(&transaction, INSERT_VECTORS, &[&scope, &keys, &chunks, &numbers, &dimension])
            .await?;
    }
    Ok(transaction.commit().await?)
}
