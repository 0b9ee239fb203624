//! Downloads from a hub on loopback, by child processes with environments of their own.

mod caches;
mod downloads;
mod hub;
mod optional;
mod trouble;

use cantus_hub::Source;

#[test]
fn a_folder_gives_its_files_and_names_what_it_lacks() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("config.json"), "{}").unwrap();
    let source = Source::dir(folder.path());
    assert_eq!(source.file("config.json").unwrap(), folder.path().join("config.json"));
    assert_eq!(source.optional_file("tokenizer.json").unwrap(), None);
    let error = source.file("tokenizer.json").unwrap_err().to_string();
    assert_eq!(error, format!("cannot get tokenizer.json of {source}: there is no such file"));
    let error = Source::dir(folder.path().join("gone")).optional_file("config.json").unwrap_err();
    assert!(error.to_string().ends_with("there is no such folder"), "{error}");
}
