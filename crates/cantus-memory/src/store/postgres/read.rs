use cantus_core::memory::{Entry, Scope};
use tokio_postgres::Row;

use super::{PostgresError, Session};
use crate::store::{Backlog, Cursor, Key, PAGE, PAGE_BYTES, entry_from_columns};

/// Entries past `encoded_key` have vectors only if an earlier one was refused, or if they took
/// them over from the entries that they replaced.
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
    scope: &Scope,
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
    rows.iter().map(|row| read_entry(scope, row)).collect()
}

pub(super) async fn entry(
    session: &Session,
    scope: &Scope,
    id: &str,
) -> Result<Option<Entry>, PostgresError> {
    let sql = "SELECT key, id, text, unix_micros, metadata FROM cantus_entries
               WHERE scope = (SELECT scope FROM cantus_scopes WHERE name = $1) AND id = $2";
    let row = session.query(sql, &[&scope.as_str().as_bytes(), &id.as_bytes()]).await?.pop();
    row.map(|row| Ok(read_entry(scope, &row)?.1)).transpose()
}

pub(super) fn read_entry(scope: &Scope, row: &Row) -> Result<(Key, Entry), PostgresError> {
    let (id, text, metadata) = (string(row, 1)?, string(row, 2)?, string(row, 4)?);
    Ok((row.try_get(0)?, entry_from_columns(scope, id, text, row.try_get(3)?, &metadata)?))
}

fn string(row: &Row, column: usize) -> Result<String, PostgresError> {
    Ok(String::from_utf8_lossy(row.try_get(column)?).into_owned())
}
