//! Runs the inputs that start the fuzzer, and those that it has broken a parser with.

#[test]
fn every_kept_input_is_survived() {
    let mut count = 0;
    for folder in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/inputs")).unwrap().flatten() {
        let parser = accelmon_fuzz::parser(folder.file_name().to_str().unwrap());
        for input in std::fs::read_dir(folder.path()).unwrap().flatten() {
            println!("{}", input.path().display());
            parser(&std::fs::read(input.path()).unwrap());
            count += 1;
        }
    }
    assert!(count >= 5);
}
