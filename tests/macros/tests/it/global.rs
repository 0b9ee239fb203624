//! The process-wide registry. It is one test, since it ends by clearing it.

use framework::{CallError, RegistryError, prelude::*};

mod kitchen {
    #[framework::skill]
    pub(super) const fn add_one(n: u8) -> u8 {
        n + 1
    }
}

mod garden {
    #[framework::skill]
    pub(super) const fn add_one(n: u8) -> u8 {
        1 + n
    }
}

#[tokio::test]
async fn it_holds_every_function_and_reports_a_shared_name() {
    let found = get_registry().call("search_book", r#"{"topic":"tides"}"#).await;
    assert_eq!(found.unwrap(), "5 books on tides in None");
    assert!(Registry::new().skills().is_empty());

    let conflict = get_registry().conflict().unwrap();
    let message = conflict.to_string();
    assert!(message.contains("`add_one`"), "{message}");
    assert!(message.contains("it::global::garden, it::global::kitchen"), "{message}");
    assert_eq!(get_registry().call("add_one", "{}").await, Err(CallError::Unusable(conflict)));
    // Either one still serves in a registry of the user's own.
    assert_eq!(crate::call(kitchen::add_one::skill(), r#"{"n":1}"#).await.unwrap(), 2);

    let taken = register_skill(crate::ways_in::passed());
    assert_eq!(taken, Err(RegistryError::Taken("search_book".into())));
    get_registry().clear();
    assert_eq!((get_registry().skills().len(), get_registry().conflict()), (0, None));
    register_skill(garden::add_one::skill()).unwrap();
    assert_eq!(get_registry().call("add_one", r#"{"n":2}"#).await.unwrap(), 3);
}
