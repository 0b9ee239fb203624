//! Makes a scope ready for a search, in steps. Locks are released between them, so that a large
//! scope holds up neither writers nor other scopes.

use std::sync::{RwLockReadGuard, RwLockWriteGuard};

use cantus_core::memory::Scope;

use super::{
    Disk, Lease, Shared,
    scope_index::{Needs, ScopeIndex},
};
use crate::{Result, store::Key, unpoisoned};

impl Shared {
    pub(super) fn prepare<'a>(
        &self,
        lease: &'a Lease,
        needs: Needs,
    ) -> Result<RwLockReadGuard<'a, ScopeIndex>> {
        let mut ready = unpoisoned(lease.index().read());
        loop {
            let is_ready = ready.is_ready(needs);
            let is_disks_turn =
                if is_ready { ready.has_unstored() } else { ready.needs_disk(needs) };
            let disk = self.disk.as_ref().filter(|_| is_disks_turn);
            if is_ready && disk.is_none() {
                return Ok(ready);
            }
            drop(ready);
            let disk = disk.map(|disk| disk.blocking_lock());
            let mut index = unpoisoned(lease.index().write());
            match disk {
                Some(mut disk) => self.step_with(&mut **disk, lease.scope(), &mut index, needs)?,
                None => index.build(needs)?,
            }
            ready = RwLockWriteGuard::downgrade(index);
        }
    }

    fn step_with(
        &self,
        disk: &mut dyn Disk,
        scope: &Scope,
        index: &mut ScopeIndex,
        needs: Needs,
    ) -> Result<()> {
        let dimension = unpoisoned(self.model.lock()).as_ref().map(|model| model.dimension);
        if let Some(after) = index.loading_after() {
            let segment = disk.next_segment(scope, after)?;
            let page = disk.page(scope, after + 1..segment.unwrap_or(Key::MAX), dimension)?;
            match segment.filter(|_| page.entries.is_empty()) {
                None => index.load(page, segment.is_some()),
                Some(_) if !index.is_indexed() => index.await_keywords(),
                Some(first_key) => {
                    if !index.attach(disk.segment(scope, first_key)?)? {
                        // Its entries are indexed again.
                        index.load(disk.page(scope, after + 1..Key::MAX, dimension)?, false);
                    }
                }
            }
        } else if let Some(after) = index.unread_after().filter(|_| needs.entries) {
            index.read(disk.page(scope, after + 1..Key::MAX, dimension)?);
        } else if let Some(segment) = index.next_to_store()
            && let Err(error) = disk.store_segment(scope, &segment)
        {
            tracing::warn!(%error, "part of the keyword index is kept only in RAM");
        }
        Ok(())
    }
}
