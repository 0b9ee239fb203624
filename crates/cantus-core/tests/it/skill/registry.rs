use cantus_core::{Failure, Registry, RegistryError, Skill};

fn constant(name: &str, value: usize) -> Skill {
    Skill::builder(name).build(move || value).unwrap()
}

#[tokio::test]
async fn a_taken_name_is_never_overwritten() {
    let registry = Registry::new();
    registry.register(constant("one", 1)).unwrap();
    let error = registry.clone().register(constant("one", 2)).unwrap_err();
    assert_eq!(error.to_string(), "the skill name `one` is already taken");
    assert!(matches!(registry.register(constant(" ", 2)), Err(RegistryError::Invalid(_))));
    assert_eq!(registry.call("one", "").await.unwrap(), 1);
    assert!(Registry::new().get("one").is_none());
}

#[test]
fn of_racing_threads_one_gets_each_name() {
    let registry = Registry::new();
    let race =
        || (0..50).filter(|n| registry.register(constant(&format!("s{n:02}"), 0)).is_ok()).count();
    let wins: usize = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(race)).into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert_eq!((wins, registry.skills().len()), (50, 50));
    assert!(registry.skills().is_sorted_by_key(|skill| skill.name().to_owned()));
}

#[test]
fn an_unknown_name_lists_the_valid_ones() {
    let registry = Registry::new();
    let message = || registry.check("serch_book", "{}").unwrap_err().to_string();
    assert_eq!(message(), r#"there is no skill named "serch_book"; there are no skills"#);
    registry.register(constant("search_book", 0)).unwrap();
    registry.register(constant("late_fee", 0)).unwrap();
    assert!(
        message().ends_with(r#"did you mean "search_book"? the skills are late_fee, search_book"#)
    );
    (0..100).for_each(|n| registry.register(constant(&format!("tool_{n}"), 0)).unwrap());
    assert!(message().ends_with(" and 72 more"));
    assert_eq!(registry.check("x", "").unwrap_err().failure(), Failure::UnknownSkill);
}
