use std::collections::{HashMap, HashSet};

use cantus_core::memory::{Entry, Hit, Query, Scope};
use tokio_postgres::Row;

use super::{PostgresError, Session, check_model, facet};
use crate::{
    keywords::{Bm25, Terms},
    rank::{BOOST_WINDOW, NO_HIT, Scores},
    store::{
        Backlog, Cursor, Key, PAGE, PAGE_BYTES, SearchRequest, entry_from_columns, has_filters,
    },
    tasks::{blocking, blocking_if_large},
};

/// The terms to search by. A long query is cut into them before a connection is taken.
pub(super) async fn terms(request: SearchRequest) -> crate::Result<(Vec<Vec<u8>>, SearchRequest)> {
    blocking_if_large(request.query.text().len(), || {
        let terms = Terms::of_query(if request.keywords { request.query.text() } else { "" });
        Ok((terms.into_iter().map(Vec::from).collect(), request))
    })
    .await
}

/// The server finds the scope's postings and cosines, and they are ranked here, as in any store.
pub(super) async fn search(
    session: &Session,
    request: SearchRequest,
    terms: Vec<Vec<u8>>,
) -> Result<Vec<Hit>, PostgresError> {
    session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    let hits = search_snapshot(session, request, terms).await?;
    session.execute("COMMIT").await?;
    Ok(hits)
}

async fn search_snapshot(
    session: &Session,
    request: SearchRequest,
    terms: Vec<Vec<u8>>,
) -> Result<Vec<Hit>, PostgresError> {
    let (name, limit) = (request.query.scope(), request.query.limit());
    let sql = "SELECT scope, entries, length FROM cantus_scopes WHERE name = $1";
    let Some(row) = session.query(sql, &[&name.as_str().as_bytes()]).await?.pop() else {
        return Ok(Vec::new());
    };
    let scope: i64 = row.try_get(0)?;
    let bm25 = Bm25::new(row.try_get::<_, i64>(1)? as u64, row.try_get::<_, i64>(2)? as u64);

    let mut found = Candidates { bm25, postings: None, cosines: None, admitted: None };
    if request.keywords {
        found.postings = Some(postings(session, scope, terms).await?);
    }
    if let Some((model, vector)) = &request.meaning {
        check_model(session, model).await?;
        let sql = "SELECT key, (-(embedding <#> (SELECT $2::real[]::vector)))::real
                   FROM cantus_vectors WHERE scope = $1";
        let rows = session.query(sql, &[&scope, vector]).await?;
        let cosines = rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?)));
        found.cosines = Some(cosines.collect::<Result<_, PostgresError>>()?);
    }
    found.admitted = admitted(session, scope, &request.query).await?;
    let (keys, scores) = blocking(move || Ok(found.best(limit))).await?;

    let sql = "SELECT key, id, text, unix_micros, metadata FROM cantus_entries
               WHERE scope = $1 AND key = ANY($2)";
    let rows = session.query(sql, &[&scope, &keys]).await?;
    let entries = rows.iter().map(|row| read_entry(name, row));
    let mut entries = entries.collect::<Result<HashMap<_, _>, _>>()?;
    let hit = |(key, score)| Some(Hit::new(entries.remove(&key)?, score));
    Ok(keys.into_iter().zip(scores).filter_map(hit).collect())
}

struct Posting {
    key: Key,
    count: i32,
    length: i32,
}

/// The postings of each of the query's terms.
async fn postings(
    session: &Session,
    scope: i64,
    terms: Vec<Vec<u8>>,
) -> Result<Vec<Vec<Posting>>, PostgresError> {
    // An aggregate for each term makes one index probe each, whatever the table's statistics say.
    let sql = "
        SELECT p.* FROM unnest($2::bytea[]) AS wanted, LATERAL (
            SELECT coalesce(array_agg(key), '{}'), coalesce(array_agg(count), '{}'),
                   coalesce(array_agg(length), '{}')
            FROM cantus_postings WHERE scope = $1 AND term = wanted
        ) AS p";
    let read = |row: &Row| {
        let (keys, counts, lengths): (Vec<_>, Vec<_>, Vec<_>) =
            (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
        let columns = keys.into_iter().zip(counts).zip(lengths);
        Ok(columns.map(|((key, count), length)| Posting { key, count, length }).collect())
    };
    session.query(sql, &[&scope, &terms]).await?.iter().map(read).collect()
}

/// The entries that pass the query's filters, if it has any.
async fn admitted(
    session: &Session,
    scope: i64,
    query: &Query,
) -> Result<Option<HashSet<Key>>, PostgresError> {
    if !has_filters(query) {
        return Ok(None);
    }
    let (times, facets) = (query.unix_micros(), Vec::from_iter(query.metadata().iter().map(facet)));
    let sql = "SELECT key FROM cantus_entries
               WHERE scope = $1 AND unix_micros >= $2 AND unix_micros < $3 AND facets @> $4";
    let rows = session.query(sql, &[&scope, &times.start, &times.end, &facets]).await?;
    Ok(Some(rows.iter().map(|row| row.try_get::<_, Key>(0)).collect::<Result<_, _>>()?))
}

/// What the server found for one query.
struct Candidates {
    bm25: Bm25,
    postings: Option<Vec<Vec<Posting>>>,
    cosines: Option<Vec<(Key, f32)>>,
    admitted: Option<HashSet<Key>>,
}

impl Candidates {
    fn best(self, limit: usize) -> (Vec<Key>, Vec<f32>) {
        let keys = self.keys_with_neighbours();
        let index = |key: Key| keys.partition_point(|&other| other < key);
        let keywords = self.postings.map(|terms| {
            let mut scores = vec![0.0; keys.len()];
            let doc_freqs: Vec<usize> = terms.iter().map(Vec::len).collect();
            for (postings, weight) in terms.into_iter().zip(self.bm25.weights(&doc_freqs)) {
                for Posting { key, count, length } in postings {
                    scores[index(key)] += weight * self.bm25.tf_weight(count as f32, length as f32);
                }
            }
            scores
        });
        let meaning = self.cosines.map(|cosines| {
            let mut scores = vec![NO_HIT; keys.len()];
            for (key, cosine) in cosines {
                let best = &mut scores[index(key)];
                *best = best.max(cosine);
            }
            scores
        });
        let admits = |index| self.admitted.as_ref().is_none_or(|all| all.contains(&keys[index]));
        let best = Scores { keywords, meaning }.best(limit, admits);
        best.into_iter().map(|(index, score)| (keys[index], score)).unzip()
    }

    /// The keys that were found, in order, each followed by the next few keys. The padding keeps
    /// entries that are far apart from boosting each other.
    fn keys_with_neighbours(&self) -> Vec<Key> {
        let by_keywords = self.postings.iter().flatten().flatten().map(|posting| posting.key);
        let found = by_keywords.chain(self.cosines.iter().flatten().map(|&(key, _)| key));
        let mut keys: Vec<Key> = found.flat_map(|key| key..=key + BOOST_WINDOW as Key).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }
}

/// Entries past `encoded_key` have vectors only if an earlier one was refused.
const BACKLOG: &str = "
    SELECT e.key, e.text, e.id, s.scope, s.after,
           (SELECT max(key) FROM cantus_entries WHERE scope = s.scope)
    FROM (
        SELECT scope, greatest(encoded_key, CASE scope WHEN $2 THEN $3::bigint END) AS after
        FROM cantus_scopes WHERE name = $1
    ) AS s, LATERAL (
        SELECT *, sum(octet_length(text)) OVER (ORDER BY key) - octet_length(text) AS bytes_before
        FROM (
            SELECT key, text, id FROM cantus_entries AS e
            WHERE scope = s.scope AND key > s.after AND (
                SELECT true FROM cantus_vectors AS v
                WHERE v.scope = e.scope AND v.key = e.key AND chunk = 0
            ) IS NULL
            ORDER BY key LIMIT $4
        ) AS e
    ) AS e
    WHERE bytes_before < $5 ORDER BY e.key";

pub(super) async fn backlog(
    session: &Session,
    scope: Scope,
    after: Option<Cursor>,
    limit: usize,
) -> Result<Option<Backlog>, PostgresError> {
    let (name, (generation, key)) =
        (scope.as_str().as_bytes(), after.map(|it| (it.generation, it.key)).unzip());
    let (limit, bytes) = (limit as i64, PAGE_BYTES as i64);
    let rows = session.query(BACKLOG, &[&name, &generation, &key, &limit, &bytes]).await?;
    let Some(first) = rows.first() else { return Ok(None) };
    let (first_id, generation) = (string(first, 2)?, first.try_get(3)?);
    let (after, last_key): (Key, Key) = (first.try_get(4)?, first.try_get(5)?);
    let entries = rows.iter().map(|row| Ok((row.try_get::<_, Key>(0)?, string(row, 1)?)));
    let (keys, texts) = entries.collect::<Result<_, PostgresError>>()?;
    Ok(Some(Backlog {
        keys,
        texts,
        first_id,
        size: last_key.abs_diff(after),
        last_key,
        generation,
    }))
}

pub(super) async fn scopes(
    session: &Session,
    after: Option<Scope>,
) -> Result<Vec<Scope>, PostgresError> {
    // The first name that sorts after another is that name and a NUL.
    let start = after.map_or_else(String::new, |after| format!("{after}\0"));
    let sql = "SELECT name FROM cantus_scopes WHERE name >= $1 ORDER BY name LIMIT $2";
    let rows = session.query(sql, &[&start.as_bytes(), &(PAGE as i64)]).await?;
    rows.iter().map(|row| string(row, 0).map(Scope::new)).collect()
}

pub(super) async fn page(
    session: &Session,
    scope: Scope,
    after: Key,
) -> Result<Vec<(Key, Entry)>, PostgresError> {
    let sql = "
        SELECT key, id, text, unix_micros, metadata FROM (
            SELECT *,
                sum(octet_length(text)) OVER (ORDER BY key) - octet_length(text) AS bytes_before
            FROM (
                SELECT key, id, text, unix_micros, metadata FROM cantus_entries
                WHERE scope = (SELECT scope FROM cantus_scopes WHERE name = $1) AND key > $2
                ORDER BY key LIMIT $3
            ) AS e
        ) AS e
        WHERE bytes_before < $4 ORDER BY key";
    let (name, limit, bytes) = (scope.as_str().as_bytes(), PAGE as i64, PAGE_BYTES as i64);
    let rows = session.query(sql, &[&name, &after, &limit, &bytes]).await?;
    rows.iter().map(|row| read_entry(&scope, row)).collect()
}

fn read_entry(scope: &Scope, row: &Row) -> Result<(Key, Entry), PostgresError> {
    let (id, text, metadata) = (string(row, 1)?, string(row, 2)?, string(row, 4)?);
    Ok((row.try_get(0)?, entry_from_columns(scope, id, text, row.try_get(3)?, &metadata)?))
}

fn string(row: &Row, column: usize) -> Result<String, PostgresError> {
    Ok(String::from_utf8_lossy(row.try_get(column)?).into_owned())
}
