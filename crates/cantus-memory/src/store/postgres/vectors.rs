//! Stores the vectors of entries.

use super::{PostgresError, Session, check_model};
use crate::store::{EncodedBatch, Key};

/// An entry's key, the number of one of its chunks, and that chunk's vector.
type Row = (Key, i32, Vec<f32>);

const INSERT: &str = "
    INSERT INTO cantus_vectors
    SELECT $1::bigint, key, chunk, ($4::real[])[(n - 1) * $5::bigint + 1 : n * $5]::vector
    FROM unnest($2::bigint[], $3::integer[]) WITH ORDINALITY AS v (key, chunk, n)
    WHERE (SELECT true FROM cantus_entries AS e WHERE e.scope = $1 AND e.key = v.key)
    ON CONFLICT DO NOTHING";

/// Moves `encoded_key` past the entries that have vectors, so that no recall looks at them again.
const ADVANCE: &str = "
    UPDATE cantus_scopes AS s SET encoded_key = coalesce((
        SELECT key - 1 FROM cantus_entries AS e
        WHERE scope = s.scope AND key > s.encoded_key AND (
            SELECT true FROM cantus_vectors AS v
            WHERE v.scope = e.scope AND v.key = e.key AND chunk = 0
        ) IS NULL
        ORDER BY key LIMIT 1
    ), last_key)
    WHERE scope = $1";

const OF_SAME_TEXTS: &str = "
    SELECT $4::bigint + n, chunk, embedding::real[]
    FROM unnest($2::bytea[], $3::bytea[]) WITH ORDINALITY AS new (id, text, n), LATERAL (
        SELECT chunk, embedding FROM cantus_vectors WHERE scope = $1 AND key = (
            SELECT key FROM cantus_entries WHERE scope = $1 AND id = new.id AND text = new.text
        ) OFFSET 0
    ) AS v";

/// The vectors of the entries that have these ids and texts now, under the keys past `last_key`.
pub(super) async fn of_same_texts(
    session: &Session,
    scope: i64,
    ids: &[Vec<u8>],
    texts: &[Vec<u8>],
    last_key: Key,
) -> Result<Vec<Row>, PostgresError> {
    let rows = session.query(OF_SAME_TEXTS, &[&scope, &ids, &texts, &last_key]).await?;
    rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?))).collect()
}

/// The scope must be locked.
pub(super) async fn insert(
    session: &Session,
    scope: i64,
    rows: &[Row],
) -> Result<(), PostgresError> {
    /// How many vectors go in one statement.
    const VECTORS: usize = 256;
    for rows in rows.chunks(VECTORS) {
        let (keys, chunks): (Vec<_>, Vec<_>) = rows.iter().map(|row| (row.0, row.1)).unzip();
        let numbers: Vec<f32> = rows.iter().flat_map(|row| &row.2).copied().collect();
        let dimension = rows[0].2.len() as i64;
        session.query(INSERT, &[&scope, &keys, &chunks, &numbers, &dimension]).await?;
    }
    if !rows.is_empty() {
        session.query(ADVANCE, &[&scope]).await?;
    }
    Ok(())
}

pub(super) async fn store(session: &Session, encoded: EncodedBatch) -> Result<(), PostgresError> {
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
        for (key, chunks) in entries {
            rows.extend((0..).zip(chunks).map(|(chunk, vector)| (key, chunk, vector)));
        }
        insert(session, scope, &rows).await?;
    }
    session.execute("COMMIT").await
}
