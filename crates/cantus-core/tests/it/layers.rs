//! The crate's modules import each other one way only.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

/// The Rust of a module's file or folder, without its comments.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// The words of each path after `root` in `code`, where `root{a::B, c}` has two paths.
fn paths<'a>(code: &'a str, root: &str) -> Vec<Vec<&'a str>> {
    let mut paths = Vec::new();
    for rest in code.split(root).skip(1) {
        let (mut depth, mut start) = (0, 0);
        for (at, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            let is_over = depth <= 0 && !character.is_alphanumeric() && !"_:".contains(character);
            if is_over || depth == 1 && character == ',' {
                let words = rest[start..at].split(|c: char| !c.is_alphanumeric() && c != '_');
                paths.push(words.filter(|word| !word.is_empty()).collect());
                start = at;
            }
            if is_over {
                break;
            }
        }
    }
    paths
}

#[test]
fn no_modules_import_each_other() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut modules = BTreeMap::new();
    for path in fs::read_dir(src).unwrap().map(|entry| entry.unwrap().path()) {
        modules.insert(path.file_stem().unwrap().to_str().unwrap().to_owned(), code(&path));
    }
    let root = modules.remove("lib").unwrap();
    let mut home_of: BTreeMap<&str, &str> = modules.keys().map(|name| (&**name, &**name)).collect();
    for path in paths(&root, "pub use self::") {
        home_of.extend(path.iter().skip(1).map(|item| (*item, path[0])));
    }
    let imports_of = |code| {
        let homes =
            paths(code, "crate::").into_iter().filter_map(|path| home_of.get(path.first()?));
        homes.copied().collect::<BTreeSet<_>>()
    };
    let mut left: BTreeMap<_, _> =
        modules.iter().map(|(name, code)| (&**name, imports_of(code))).collect();
    assert!(left["agent"].contains("driver") && left["journal"].contains("run"));

    let is_lowest = |left: &BTreeMap<&str, BTreeSet<&str>>, name: &str| {
        left[name].iter().all(|import| *import == name || !left.contains_key(import))
    };
    while let Some(lowest) = left.keys().copied().find(|name| is_lowest(&left, name)) {
        left.remove(lowest);
    }
    assert!(left.is_empty(), "there is a cycle among {left:#?}");
}
