//! Reads the events of a cantus run: replay, summary, comparison and an HTML page.
