//! Deletes from a scope that is locked, in statements small enough for any deadline.
//!
//! Rows are looked up first and then deleted by `ctid`. As a join, a delete could be planned to
//! read the whole scope for each row, whenever the table's statistics are stale.

use super::{PostgresError, Session, postings::MAX_POSTINGS};
use crate::store::Key;

const DELETE_ENTRIES: &str = "
    WITH deleted AS (
        DELETE FROM cantus_entries WHERE ctid = ANY(ARRAY(
            SELECT (SELECT ctid FROM cantus_entries WHERE scope = $1 AND id = wanted)
            FROM unnest($2::bytea[]) AS wanted
        ))
        RETURNING key, terms, length
    ), counted AS (
        UPDATE cantus_scopes AS s
        SET entries = s.entries - d.entries, total_length = s.total_length - d.length
        FROM (SELECT count(*) AS entries, sum(length) AS length FROM deleted) AS d
        WHERE scope = $1 AND d.entries > 0
    )
    SELECT key, terms FROM deleted";

const DELETE_POSTINGS: &str = "
    DELETE FROM cantus_postings WHERE ctid = ANY(ARRAY(
        SELECT (SELECT ctid FROM cantus_postings WHERE scope = $1 AND term = w.term AND key = w.key)
        FROM unnest($2::bigint[], $3::bytea[]) AS w (key, term)
    ))";

/// Deletes those of `ids` that exist, and says how many did.
pub(super) async fn entries(
    session: &Session,
    scope: i64,
    ids: &[Vec<u8>],
) -> Result<u64, PostgresError> {
    let rows = session.query(DELETE_ENTRIES, &[&scope, &ids]).await?;
    let (mut keys, mut terms) = (Vec::<Key>::new(), Vec::<&[u8]>::new());
    for row in &rows {
        terms.extend(row.try_get::<_, Vec<&[u8]>>(1)?);
        keys.resize(terms.len(), row.try_get(0)?);
    }
    for (keys, terms) in keys.chunks(MAX_POSTINGS).zip(terms.chunks(MAX_POSTINGS)) {
        session.query(DELETE_POSTINGS, &[&scope, &keys, &terms]).await?;
    }
    Ok(rows.len() as u64)
}

const NEXT_POSTINGS: &str = "
    WITH deleted AS (
        DELETE FROM cantus_postings WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM cantus_postings WHERE scope = $1 AND term >= $2
            ORDER BY term LIMIT 50000
        ))
        RETURNING term
    )
    SELECT term FROM deleted ORDER BY term DESC LIMIT 1";

const NEXT_ENTRIES: &str = "
    WITH deleted AS (
        DELETE FROM cantus_entries WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM cantus_entries WHERE scope = $1 AND key > $2 ORDER BY key LIMIT 5000
        ))
        RETURNING key
    )
    SELECT key FROM deleted ORDER BY key DESC LIMIT 1";

/// Deletes a scope with all its entries.
pub(super) async fn scope(session: &Session, scope: i64) -> Result<(), PostgresError> {
    // Each step must read the index in order, and not sort all that is left of the scope.
    session.execute("SET LOCAL enable_sort = off").await?;
    let (mut term, mut key): (Vec<u8>, Key) = Default::default();
    while let Some(row) = session.query(NEXT_POSTINGS, &[&scope, &term]).await?.pop() {
        term = row.try_get(0)?;
    }
    while let Some(row) = session.query(NEXT_ENTRIES, &[&scope, &key]).await?.pop() {
        key = row.try_get(0)?;
    }
    session.query("DELETE FROM cantus_scopes WHERE scope = $1", &[&scope]).await.map(drop)
}
