//! Files of cases.

use cantus_eval::Case;

pub(crate) fn fuzz(text: &str) {
    let read = |path: &_| Ok(serde_json::to_string(&Case::read(path)?).unwrap());
    crate::read_file(text, |path| {
        let written = read(&path).map_err(|error: cantus_eval::EvalError| error.to_string())?;
        // Cases read back as they are written.
        std::fs::write(&path, &written).unwrap();
        assert_eq!(read(&path).unwrap(), written);
        Ok(written)
    });
}
