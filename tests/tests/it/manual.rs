//! The manual's pages. Their code is compiled as this package's doctests.

use std::{fs, path::PathBuf};

fn pages() -> Vec<PathBuf> {
    let files = ["", "docs"]
        .into_iter()
        .flat_map(|folder| fs::read_dir(xtask::root().join(folder)).unwrap());
    let paths = files.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

#[test]
fn every_page_with_code_is_compiled() {
    for page in pages() {
        let name = page.file_name().unwrap().to_str().unwrap();
        let text = fs::read_to_string(&page).unwrap();
        assert!(
            !text.contains("```rust")
                || include_str!("../../src/lib.rs").contains(&format!("{name}\"")),
            "{name}"
        );
        assert!(!text.contains("```rust,ignore"), "{name}");
    }
}

#[test]
fn both_tutorials_have_the_same_code() {
    let code = |page: &str| {
        let text = fs::read_to_string(xtask::root().join(page)).unwrap();
        Vec::from_iter(text.split("```").skip(1).step_by(2).map(str::to_owned))
    };
    assert_eq!(code("docs/tutorial.md"), code("docs/tutorial.zh-TW.md"));
}

#[test]
fn every_link_to_a_file_or_a_heading_leads_somewhere() {
    let anchor = |line: &str| {
        let title = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
        Some(
            title
                .replace(' ', "-")
                .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""),
        )
    };
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{} links to {link}", page.display());
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .filter_map(anchor)
                    .any(|found| found == heading)
            };
            assert!(heading.is_empty() || has_heading(), "{} links to {link}", page.display());
        }
    }
}
