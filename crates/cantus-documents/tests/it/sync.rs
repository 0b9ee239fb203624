use std::sync::{Arc, Mutex};

use cantus_core::memory::MemoryErrorKind;

use super::*;

#[tokio::test]
async fn a_sync_reports_what_it_added_changed_and_removed() {
    let (folder, documents) = (Folder::new(), in_ram());
    for name in ["same", "edited", "deleted", "ignored", "spoiled"] {
        folder.write(&format!("{name}.md"), "green tea");
    }
    documents.add("docs/from-code.md", "green tea").await.unwrap();
    assert_eq!(folder.sync(&documents).await.added.len(), 5);

    // At once and with the same length, so that only its content shows the change.
    folder.write("edited.md", "black tea");
    folder.write("deep/new.md", "white tea");
    folder.write("spoiled.md", b"\xff");
    folder.write(".gitignore", "ignored.md");
    folder.write(".hidden.md", "green tea");
    fs::remove_file(folder.path().join("deleted.md")).unwrap();
    let report = folder.sync(&documents).await;
    assert_eq!(
        [&report.added[..], &report.changed[..]],
        [["docs/deep/new.md"], ["docs/edited.md"]]
    );
    assert_eq!(report.removed, ["docs/deleted.md", "docs/ignored.md"]);
    assert_eq!(
        (report.unchanged, skips(&report)),
        (1, vec![("docs/spoiled.md", &SkipCause::NotUtf8)])
    );
    let mut green = places(&documents, "green").await;
    green.sort();
    assert_eq!(green, ["docs/from-code.md, line 1", "docs/same.md, line 1"]);
}

#[tokio::test]
async fn a_file_that_has_settled_is_read_only_when_it_changes() {
    let (folder, documents) = (Folder::new(), in_ram());
    ["a.md", "b.md"].into_iter().for_each(|name| folder.write(name, "green tea"));
    tokio::time::sleep(std::time::Duration::from_millis(2_100)).await;
    let read_in_a_sync = async || {
        let (read, sync) = (Arc::new(Mutex::new(Vec::new())), documents.sync_folder(folder.path()));
        let own = read.clone();
        let note = move |now: cantus_documents::SyncProgress<'_>| {
            own.lock().unwrap().push(format!("{}/{} {}", now.done, now.total, now.name));
        };
        sync.progress(note).await.unwrap();
        read.lock().unwrap().clone()
    };
    assert_eq!(read_in_a_sync().await, ["1/2 docs/a.md", "2/2 docs/b.md"]);
    assert!(read_in_a_sync().await.is_empty());
    folder.write("b.md", "black tea");
    assert_eq!(read_in_a_sync().await, ["1/1 docs/b.md"]);
}

#[cfg(unix)]
#[tokio::test]
async fn no_link_is_followed() {
    let (folder, outside, documents) = (Folder::new(), Folder::new(), in_ram());
    outside.write("secret.md", "hunter2");
    std::os::unix::fs::symlink(outside.path(), folder.path().join("out")).unwrap();
    std::os::unix::fs::symlink(outside.path().join("secret.md"), folder.path().join("s.md"))
        .unwrap();
    let report = folder.sync(&documents).await;
    assert_eq!(skips(&report), [("docs/out", &SkipCause::Link), ("docs/s.md", &SkipCause::Link)]);
    assert_eq!(find(&documents, "hunter2").await, []);
}

#[tokio::test]
async fn a_missing_folder_or_a_second_of_one_name_removes_nothing() {
    let (folder, namesake, documents) = (Folder::new(), Folder::new(), in_ram());
    folder.write("a.md", "green tea");
    namesake.write("b.md", "black tea");
    folder.sync(&documents).await;
    for (path, cause) in
        [(folder.0.path().join("gone/docs"), "cannot read"), (namesake.path(), "`named`")]
    {
        let error = documents.sync_folder(path).await.unwrap_err();
        assert!(
            error.kind() == MemoryErrorKind::Invalid && error.message().contains(cause),
            "{error}"
        );
    }
    let report = documents.sync_folder(namesake.path()).named("more").await.unwrap();
    assert_eq!((report.added, report.removed), (vec!["more/b.md".to_owned()], vec![]));
    let report = documents.sync_folder(namesake.path()).named("docs").await.unwrap();
    assert_eq!(report.removed, ["docs/a.md"]);
}

#[tokio::test]
async fn a_text_from_code_is_replaced_and_removed_by_its_name() {
    let documents = in_ram();
    documents.add("faq", "# One\nSame tea.\n# One\nSame tea.\n# Two\nOld tea.").await.unwrap();
    assert_eq!(find(&documents, "tea").await.len(), 3);
    documents.add("faq", "New tea.").await.unwrap();
    assert_eq!(places(&documents, "tea").await, ["faq, line 1"]);
    assert!(documents.remove("faq").await.unwrap() && !documents.remove("faq").await.unwrap());
    assert_eq!(find(&documents, "tea").await, []);
    let error = documents.add("x".repeat(1_001), "tea").await.unwrap_err();
    assert!(error.message().contains("its name has over"), "{error}");
}

#[tokio::test]
async fn a_name_cannot_steer_a_terminal() {
    let folder = Folder::new();
    folder.write("\u{1b}[2J.png", "");
    assert!(!folder.sync(&in_ram()).await.to_string().contains('\u{1b}'));
}
