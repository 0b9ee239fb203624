//! The server finds a scope's postings and cosines, and they are ranked here, as in any store.

use std::collections::{HashMap, HashSet};

use cantus_core::memory::{Entry, Hit, Query, Scope};
use tokio_postgres::Row;

use super::{PostgresError, Session, check_model, facet, read::read_entry, sketches::Sketches};
use crate::{
    keywords::{Bm25, Keyword, Languages},
    rank::{BOOST_WINDOW, NO_HIT, Ranking, Scores},
    sketch::MIN_ROWS,
    store::{Key, SearchRequest},
    tasks::{blocking, blocking_if_large},
};

/// A long query is cut into its keywords before a connection is taken.
pub(super) async fn keywords(
    request: SearchRequest,
) -> crate::Result<(Vec<Keyword>, SearchRequest)> {
    blocking_if_large(request.query.text().len(), || {
        Ok((Keyword::all_in(if request.keywords { request.query.text() } else { "" }), request))
    })
    .await
}

pub(super) async fn search(
    session: &Session,
    sketches: &Sketches,
    request: SearchRequest,
    keywords: Vec<Keyword>,
) -> Result<Vec<Hit>, PostgresError> {
    session.begin_read().await?;
    let hits = search_snapshot(session, sketches, request, keywords).await?;
    session.execute("COMMIT").await?;
    Ok(hits)
}

/// The columns of `cantus_scopes`.
pub(super) struct ScopeRow {
    pub(super) id: i64,
    pub(super) entries: usize,
    pub(super) encoded_key: Key,
    total_length: u64,
    languages: Languages,
}

impl ScopeRow {
    async fn read(session: &Session, name: &Scope) -> Result<Option<Self>, PostgresError> {
        let sql = "SELECT scope, entries, encoded_key, total_length, languages
                   FROM cantus_scopes WHERE name = $1";
        let row = session.query(sql, &[&name.as_str().as_bytes()]).await?.pop();
        let Some(row) = row else { return Ok(None) };
        Ok(Some(Self {
            id: row.try_get(0)?,
            entries: row.try_get::<_, i64>(1)? as usize,
            encoded_key: row.try_get(2)?,
            total_length: row.try_get::<_, i64>(3)? as u64,
            languages: Languages(row.try_get::<_, i32>(4)? as u32),
        }))
    }
}

const COSINES: &str = "
    SELECT key, (-(embedding <#> (SELECT $2::real[]::vector)))::real FROM (
        SELECT key, embedding FROM cantus_vectors WHERE scope = $1 AND key > $3
        UNION ALL
        SELECT v.* FROM unnest($4::bigint[]) AS wanted, LATERAL (
            SELECT key, embedding FROM cantus_vectors WHERE scope = $1 AND key = wanted OFFSET 0
        ) AS v
    ) AS v";

async fn search_snapshot(
    session: &Session,
    sketches: &Sketches,
    request: SearchRequest,
    keywords: Vec<Keyword>,
) -> Result<Vec<Hit>, PostgresError> {
    let query = &request.query;
    let Some(scope) = ScopeRow::read(session, query.scope()).await? else { return Ok(Vec::new()) };
    let bm25 = Bm25::new(scope.entries as u64, scope.total_length);
    let mut found = Candidates { bm25, postings: None, cosines: None };
    if request.keywords {
        found.postings = Some(postings(session, &scope, keywords).await?);
    }
    if let Some((model, vector)) = &request.meaning {
        check_model(session, model).await?;
        let (sketched_key, picked) = match request.is_approximate && scope.entries >= MIN_ROWS {
            true => sketches.pick(session, &scope, vector, query.limit()).await?,
            false => (0, Vec::new()),
        };
        let rows = session.query(COSINES, &[&scope.id, vector, &sketched_key, &picked]).await?;
        let cosines = rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?)));
        found.cosines = Some(cosines.collect::<Result<_, PostgresError>>()?);
    }
    let (keys, scores) = best(session, scope.id, query, found).await?;

    let sql = "SELECT key, id, text, unix_micros, metadata FROM cantus_entries
               WHERE scope = $1 AND key = ANY($2)";
    let mut entries = entries(session, sql, scope.id, query, &keys).await?;
    let hit = |(key, score)| Some(Hit::new(entries.remove(&key)?, score));
    Ok(keys.into_iter().zip(scores).filter_map(hit).collect())
}

/// The server cannot read all metadata as JSON, so the query's [filter](Query::filter) is applied
/// here: to the best candidates, and to more of them for as long as it refuses some.
async fn best(
    session: &Session,
    scope: i64,
    query: &Query,
    found: Candidates,
) -> Result<(Vec<Key>, Vec<f32>), PostgresError> {
    let (admitted, mut width) = (admitted(session, scope, query).await?, query.limit());
    let first = blocking(move || {
        let ranked = found.rank(admitted);
        Ok((ranked.best(width), ranked))
    });
    let (mut best, mut ranked) = first.await?;
    while !query.filter().conditions().is_empty() {
        let sql = "SELECT key, ''::bytea, ''::bytea, unix_micros, metadata FROM cantus_entries
                   WHERE scope = $1 AND key = ANY($2)";
        let keys = Vec::from_iter(best.iter().map(|&(key, _)| key));
        let judged = entries(session, sql, scope, query, &keys).await?.into_iter();
        ranked.refused.extend(judged.filter(|it| !query.filter().admits(&it.1)).map(|it| it.0));
        if !keys.iter().take(query.limit()).any(|key| ranked.refused.contains(key)) {
            break;
        }
        width = width.saturating_mul(4);
        (best, ranked) = blocking(move || Ok((ranked.best(width), ranked))).await?;
    }
    Ok(best.into_iter().take(query.limit()).unzip())
}

async fn entries(
    session: &Session,
    sql: &str,
    scope: i64,
    query: &Query,
    keys: &[Key],
) -> Result<HashMap<Key, Entry>, PostgresError> {
    let rows = session.query(sql, &[&scope, &keys]).await?;
    rows.iter().map(|row| read_entry(query.scope(), row)).collect()
}

struct Posting {
    key: Key,
    count: i32,
    length: i32,
}

/// The postings of each term of each keyword.
async fn postings(
    session: &Session,
    scope: &ScopeRow,
    keywords: Vec<Keyword>,
) -> Result<Vec<Vec<Vec<Posting>>>, PostgresError> {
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
    let keywords = Vec::from_iter(keywords.iter().map(|keyword| keyword.terms(scope.languages)));
    let terms = Vec::from_iter(keywords.iter().flatten().map(|term| term.as_bytes()));
    let rows = session.query(sql, &[&scope.id, &terms]).await?;
    let mut rows = rows.iter();
    keywords.iter().map(|terms| rows.by_ref().take(terms.len()).map(read).collect()).collect()
}

/// The entries that pass the query's times and exact metadata, if it has any.
async fn admitted(
    session: &Session,
    scope: i64,
    query: &Query,
) -> Result<Option<HashSet<Key>>, PostgresError> {
    if query.metadata().is_empty() && query.unix_micros() == (i64::MIN..i64::MAX) {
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
    postings: Option<Vec<Vec<Vec<Posting>>>>,
    cosines: Option<Vec<(Key, f32)>>,
}

impl Candidates {
    fn rank(self, admitted: Option<HashSet<Key>>) -> Ranked {
        let keys = self.keys_with_neighbours();
        let index = |key: Key| keys.partition_point(|&other| other < key);
        let keywords = self.postings.map(|terms| {
            let mut scores = vec![0.0; keys.len()];
            for (weight, postings) in self.bm25.weigh(terms, Vec::len) {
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
        let ranking = Scores { keywords, meaning }.ranking();
        Ranked { keys, ranking, admitted, refused: HashSet::new() }
    }

    /// The keys that were found, in order, each followed by the next few keys. The padding keeps
    /// entries that are far apart from boosting each other.
    fn keys_with_neighbours(&self) -> Vec<Key> {
        let by_keywords = self.postings.iter().flatten().flatten().flatten().map(|it| it.key);
        let found = by_keywords.chain(self.cosines.iter().flatten().map(|&(key, _)| key));
        let mut keys: Vec<Key> = found.flat_map(|key| key..=key + BOOST_WINDOW as Key).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }
}

struct Ranked {
    /// The key of each score.
    keys: Vec<Key>,
    ranking: Ranking,
    admitted: Option<HashSet<Key>>,
    refused: HashSet<Key>,
}

impl Ranked {
    fn best(&self, limit: usize) -> Vec<(Key, f32)> {
        let admits = |key| {
            self.admitted.as_ref().is_none_or(|all| all.contains(key))
                && !self.refused.contains(key)
        };
        let best = self.ranking.best(limit, |index| admits(&self.keys[index]));
        best.into_iter().map(|(index, score)| (self.keys[index], score)).collect()
    }
}
