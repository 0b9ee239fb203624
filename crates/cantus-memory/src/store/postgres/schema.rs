use cantus_core::memory::MemoryErrorKind;
use deadpool_postgres::{Object, Transaction};

use super::{Fault, begin_write, recorded_model};

const VERSION: i32 = 1;
/// The advisory lock under which processes take turns to set up: "cantus" in ASCII.
const LOCK: i64 = 0x6361_6e74_7573;

/// Creates the tables that are missing. Where none is, this needs no right to create anything.
pub(super) async fn set_up(mut client: Object, embedder: Option<&str>) -> Result<(), Fault> {
    let transaction = begin_write(&mut client).await?;
    transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&LOCK]).await?;
    if !has_table(&transaction, "cantus_format").await? {
        transaction.batch_execute(include_str!("entries.sql")).await?;
    }
    let version: i32 =
        transaction.query_one("SELECT version FROM cantus_format", &[]).await?.try_get(0)?;
    if version != VERSION {
        let why = format!("its format is version {version}, and this reads {VERSION}");
        return Err(Fault::new(MemoryErrorKind::Incompatible, why));
    }
    if let Some(name) = embedder {
        if !has_table(&transaction, "cantus_vectors").await? {
            // A database has one copy, which every schema's memory must be able to see.
            let sql = "CREATE EXTENSION IF NOT EXISTS vector SCHEMA public";
            transaction.batch_execute(sql).await.map_err(|error| no_pgvector(error.into()))?;
            transaction.batch_execute(include_str!("vectors.sql")).await?;
        }
        recorded_model(&transaction).await?.map_or(Ok(()), |model| model.accept_name(name))?;
    }
    Ok(transaction.commit().await?)
}

/// Looks only where new tables go: one further along the search path is another memory's.
async fn has_table(transaction: &Transaction<'_>, name: &str) -> Result<bool, Fault> {
    let sql = "SELECT to_regclass(quote_ident(current_schema()) || '.' || $1::text) IS NOT NULL";
    Ok(transaction.query_one(sql, &[&name]).await?.try_get(0)?)
}

fn no_pgvector(fault: Fault) -> Fault {
    let why = format!(
        "recall by meaning needs pgvector: install it on the server, and have a superuser run \
         `CREATE EXTENSION vector` in this database ({})",
        fault.why
    );
    Fault { kind: MemoryErrorKind::Unsupported, why, ..fault }
}
