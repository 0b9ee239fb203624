//! Stores the terms of entries.

use super::{PostgresError, Session};
use crate::{
    keywords::{Languages, Terms},
    store::{Key, PAGE, PAGE_BYTES},
    tasks::blocking,
};

/// The most postings in one statement, so that a large write does not need a long deadline.
pub(super) const MAX_POSTINGS: usize = 50_000;

/// The terms of some entries, as the columns to send.
#[derive(Default)]
pub(super) struct Postings {
    /// One for each entry.
    pub(super) lengths: Vec<i32>,
    pub(super) languages: Vec<Languages>,
    /// One for each posting. An owner is an entry's number, from 1.
    pub(super) owners: Vec<i64>,
    pub(super) terms: Vec<Vec<u8>>,
    counts: Vec<i32>,
}

const INSERT: &str = "
    INSERT INTO cantus_postings
    SELECT ($1::bigint[])[n], ($2::bigint[])[n], count, ($3::integer[])[n], term
    FROM unnest($4::bigint[], $5::bytea[], $6::integer[]) AS p (n, term, count)";

impl Postings {
    pub(super) fn push(&mut self, text: &str) {
        let terms = Terms::of_entry(text);
        self.lengths.push(terms.length() as i32);
        self.languages.push(terms.languages());
        let mut terms: Vec<&str> = terms.iter().collect();
        terms.sort_unstable();
        for repeats in terms.chunk_by(|a, b| a == b) {
            self.owners.push(self.lengths.len() as i64);
            self.terms.push(repeats[0].into());
            self.counts.push(repeats.len() as i32);
        }
    }

    /// Inserts them for the entries that have these `scopes` and `keys`.
    pub(super) async fn insert(
        &self,
        session: &Session,
        scopes: &[i64],
        keys: &[Key],
    ) -> Result<(), PostgresError> {
        for start in (0..self.terms.len()).step_by(MAX_POSTINGS) {
            let part = start..self.terms.len().min(start + MAX_POSTINGS);
            let (owners, counts) = (&self.owners[part.clone()], &self.counts[part.clone()]);
            let terms = &self.terms[part];
            session
                .query(INSERT, &[&scopes, &keys, &self.lengths, &owners, &terms, &counts])
                .await?;
        }
        Ok(())
    }
}

const NEXT_TEXTS: &str = "
    SELECT scope, key, text FROM (
        SELECT *, sum(octet_length(text)) OVER (ORDER BY scope, key) - octet_length(text) AS before
        FROM (
            SELECT scope, key, text FROM cantus_entries WHERE (scope, key) > ($1, $2)
            ORDER BY scope, key LIMIT $3
        ) AS e
    ) AS e
    WHERE before < $4 ORDER BY scope, key";

const UPDATE_ENTRIES: &str = "
    WITH new AS (
        SELECT scope, key, length, languages, coalesce(terms, '{}') AS terms
        FROM unnest($1::bigint[], $2::bigint[], $3::integer[], $4::integer[])
            WITH ORDINALITY AS e (scope, key, length, languages, n)
        FULL JOIN (
            SELECT n, array_agg(term) AS terms
            FROM unnest($5::bigint[], $6::bytea[]) AS t (n, term) GROUP BY n
        ) AS t USING (n)
    ), entries AS (
        UPDATE cantus_entries AS e SET length = new.length, terms = new.terms
        FROM new WHERE (e.scope, e.key) = (new.scope, new.key)
    )
    UPDATE cantus_scopes AS s
    SET total_length = s.total_length + sums.length, languages = s.languages | sums.languages
    FROM (
        SELECT scope, sum(length) AS length, bit_or(languages) AS languages FROM new GROUP BY scope
    ) AS sums
    WHERE s.scope = sums.scope";

/// Derives the terms of every entry again, after a migration has cleared them.
pub(super) async fn derive_all(session: &Session) -> Result<(), PostgresError> {
    // Any other join would read a whole table for each page.
    session.execute("SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off").await?;
    let (mut scope, mut key, limit, bytes) = (0_i64, 0 as Key, PAGE as i64, PAGE_BYTES as i64);
    loop {
        let rows = session.query(NEXT_TEXTS, &[&scope, &key, &limit, &bytes]).await?;
        let (mut scopes, mut keys, mut texts) = (Vec::new(), Vec::new(), Vec::<Vec<u8>>::new());
        for row in &rows {
            (scope, key) = (row.try_get(0)?, row.try_get(1)?);
            scopes.push(scope);
            keys.push(key);
            texts.push(row.try_get(2)?);
        }
        if rows.is_empty() {
            return Ok(());
        }
        let postings = blocking(move || {
            let mut postings = Postings::default();
            texts.iter().for_each(|text| postings.push(&String::from_utf8_lossy(text)));
            Ok(postings)
        });
        let postings = postings.await?;
        let Postings { lengths, owners, terms, .. } = &postings;
        let languages = Vec::from_iter(postings.languages.iter().map(|it| it.0 as i32));
        session
            .query(UPDATE_ENTRIES, &[&scopes, &keys, lengths, &languages, owners, terms])
            .await?;
        postings.insert(session, &scopes, &keys).await?;
    }
}
