//! Creates or migrates the tables.

use cantus_core::memory::MemoryErrorKind;

use super::{PostgresError, Session, postings, recorded_model};

/// The script at index `n` takes the tables from version `n` to `n + 1`; none is version 0.
/// To change the format, add a script here and leave the earlier ones as they are.
const MIGRATIONS: &[&str] = &[include_str!("1.sql"), include_str!("2.sql")];
/// The advisory lock under which processes take turns to set up: "cantus" in ASCII.
const LOCK: i64 = 0x6361_6e74_7573;

/// If the tables are there and up to date, this needs no right to create anything.
pub(super) async fn set_up(
    session: &Session,
    embedder: Option<String>,
) -> Result<(), PostgresError> {
    session.begin_write().await?;
    session.query("SELECT pg_advisory_xact_lock($1)", &[&LOCK]).await?;
    let (latest, mut version) = (MIGRATIONS.len() as i32, 0);
    if session.has_table("cantus_format").await? {
        let row = session.query("SELECT version FROM cantus_format", &[]).await?.pop();
        version = row.map_or(Ok(0), |row| row.try_get(0))?;
        if !(1..=latest).contains(&version) {
            let why = format!("its format is version {version}, and this reads {latest}");
            return Err(PostgresError::new(MemoryErrorKind::Incompatible, why));
        }
    }
    if version < latest {
        session.execute(&MIGRATIONS[version as usize..].concat()).await?;
        postings::derive_all(session).await?;
        session.query("UPDATE cantus_format SET version = $1", &[&latest]).await?;
    }
    if let Some(name) = embedder {
        if !session.has_table("cantus_vectors").await? {
            // A database has one copy, which every schema's memory must be able to see.
            let sql = "CREATE EXTENSION IF NOT EXISTS vector SCHEMA public";
            session.execute(sql).await.map_err(no_pgvector)?;
            session.execute(include_str!("vectors.sql")).await?;
        }
        recorded_model(session).await?.map_or(Ok(()), |model| model.accept_name(&name))?;
    }
    session.execute("COMMIT").await
}

fn no_pgvector(error: PostgresError) -> PostgresError {
    if error.source.as_ref().and_then(|error| error.as_db_error()).is_none() {
        return error;
    }
    let why = format!(
        "recall by meaning needs pgvector: install it on the server, and have a superuser run \
         `CREATE EXTENSION vector` in this database ({})",
        error.why
    );
    PostgresError { kind: MemoryErrorKind::Unsupported, why, ..error }
}
