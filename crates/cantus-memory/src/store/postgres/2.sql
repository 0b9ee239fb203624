-- Format 2 has other terms, which the migration derives again from the entries' texts.

-- Every search and write of format 1 names this column. So a process of the first release fails,
-- even one that is connected already, where it would miss hits or store the old terms.
ALTER TABLE cantus_scopes RENAME length TO total_length;
-- A bit for each language in the Latin script that its entries have been in.
ALTER TABLE cantus_scopes ADD languages integer NOT NULL DEFAULT 0;

TRUNCATE cantus_postings;
UPDATE cantus_scopes SET total_length = 0;
