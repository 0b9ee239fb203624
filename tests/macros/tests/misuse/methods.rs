#![allow(unused)]

use framework::skill;

struct Files;

#[skill(strict)]
impl Files {
    #[skill(sequental)]
    fn read(&self) {}

    #[skill(name = "read")]
    fn open(&self) {}

    #[skill]
    fn edit(&mut self) {}

    #[skill]
    fn create() {}

    #[skill]
    fn store<T>(&self, value: T) {}

    #[skill = "list"]
    fn list(&self) {}

    #[framework::debug]
    fn helper(&self) {}
}

trait Named {
    fn name(&self);
}

#[skill]
impl Named for Files {
    #[skill]
    fn name(&self) {}
}

fn main() {
    let skills = Files.skills();
}
