//! A server's lists, page by page.

use std::{collections::HashSet, time::Duration};

use rmcp::{Peer, RoleClient, ServiceError, model::PaginatedRequestParams};

use super::session::Session;
use crate::{McpError, McpErrorKind as Kind};

const MAX_PAGES: usize = 1000;

impl Session {
    /// The items of every page, with one for each `key`. `page` gives some, and the next cursor.
    pub(super) async fn list<T, F>(
        &self,
        limit: Duration,
        key: fn(&T) -> &str,
        page: impl Fn(Peer<RoleClient>, Option<PaginatedRequestParams>) -> F,
    ) -> Result<Vec<T>, McpError>
    where
        F: Future<Output = Result<(Vec<T>, Option<String>), ServiceError>>,
    {
        let (mut items, mut keys, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
        let mut cursor: Option<String> = None;
        for _ in 0..MAX_PAGES {
            // An empty cursor is a cursor, but some servers end their list with one. Sent back, it
            // then gets an error or a page that has been seen.
            let may_have_ended = cursor.as_ref().is_some_and(String::is_empty);
            let request = PaginatedRequestParams::default().with_cursor(cursor);
            let (more, next) = match self
                .request_within(limit, |peer| page(peer, Some(request.clone())))
                .await
            {
                Err(error) if may_have_ended && error.kind() == Kind::Protocol => return Ok(items),
                page => page?,
            };
            items.extend(more.into_iter().filter(|item| keys.insert(key(item).to_owned())));
            cursor = match next {
                Some(next) if cursors.insert(next.clone()) => Some(next),
                Some(next) if !may_have_ended && !next.is_empty() => {
                    return Err(self.target.error(Kind::Protocol, "its list repeats a page"));
                }
                _ => return Ok(items),
            };
        }
        Err(self.target.error(Kind::Protocol, &format!("its list has over {MAX_PAGES} pages")))
    }
}
