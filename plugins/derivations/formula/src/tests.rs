use super::*;
use accelmon_sdk::derivation::Column;
use accelmon_sdk::smi::Absence;
use accelmon_sdk::testing::{self, FakeDevice};

fn formulas(lines: &[(&str, &str)]) -> Formula {
    lines.iter().map(|&(name, text)| (name.into(), Definition::Plain(text.into()))).collect::<BTreeMap<_, _>>().into()
}

#[test]
fn formulas_build_on_each_other_and_never_make_a_value_up() {
    let mut formula = formulas(&[("a", "2 * b"), ("b", "power / (100 * utilization)"), ("c", "max(power, 5)")]);
    let description = formula.describe().unwrap();
    assert_eq!(description.inputs, ["power", "utilization"]);
    assert_eq!(description.outputs.iter().map(|field| &*field.name).collect::<Vec<_>>(), ["b", "a", "c"]);
    let mut derive = |inputs: [Option<f64>; 2]| formula.derive(Frame::of(0, &inputs).row(0)).unwrap();
    assert_eq!(derive([Some(200.0), Some(0.5)]), [Some(4.0), Some(8.0), Some(200.0)]);
    assert_eq!(derive([Some(200.0), Some(0.0)]), [None, None, Some(200.0)]);
    assert_eq!(derive([None, Some(0.5)]), [None, None, None]);
}

#[test]
fn arithmetic_reads_as_it_is_written() {
    for (text, expected) in [
        ("x - 2 + 3", 11.0),
        ("x / 2 * 5", 25.0),
        ("x - 2 - 3", 5.0),
        ("x / 2 / 5", 1.0),
        ("1 + x ^ 2 * 2", 201.0),
        ("x - x + x", 10.0),
        ("2 * x / 4 * 3", 15.0),
        ("max (x,\r\n\t2.5) + abs(-x)", 20.0),
    ] {
        let mut formula = formulas(&[("y", text)]);
        formula.describe().unwrap();
        assert_eq!(formula.derive(Frame::of(0, &[Some(10.0)]).row(0)).unwrap(), [Some(expected)], "{text}");
    }
}

#[test]
fn names_that_begin_like_functions_are_fields() {
    for name in
        ["energy", "ecc_errors_corrected", "min_power", "max_clock", "log_lines", "exp2_count", "cost", "single"]
    {
        assert_eq!(formulas(&[("y", &format!("{name} + 1"))]).describe().unwrap().inputs, [name]);
    }
}

#[test]
fn mistakes_are_refused_by_name() {
    let error = |lines: &[(&str, &str)]| formulas(lines).describe().unwrap_err().to_string();
    assert!(error(&[("a", "b + 1"), ("b", "a + 1"), ("c", "power")]).ends_with("cycle among a, b"));
    assert!(error(&[("a", "power +")]).starts_with("[config] a: "));
    assert!(error(&[("a", &"(".repeat(5000))]).contains("up to 1000 bytes"));
}

#[test]
fn an_aggregate_counts_whole_devices_and_needs_all_of_them() {
    let mut formula = formulas(&[
        ("total", "sum( power )"),
        ("spread", "highest(power) - lowest(power)"),
        ("share", "power / total"),
    ]);
    assert_eq!(formula.describe().unwrap().outputs.len(), 1);
    let mut partition = FakeDevice::new();
    partition.device.parent = Some(0);
    let devices = [FakeDevice::new(), FakeDevice::new(), FakeDevice::new(), partition].map(FakeDevice::install);
    let column = Column { times: vec![0.0; 4], values: vec![100.0, 300.0, f64::NAN, 50.0] };
    let frame = Frame { time: 0.0, devices: devices.into(), inputs: vec![column] };
    assert_eq!(formula.derive_node(&frame).unwrap(), [Some(200.0), Some(400.0)]);
    assert_eq!(formula.derive(frame.row(0)).unwrap(), [Some(0.25)]);
    testing::change(2, |device| device.absent("power", Absence::Lost));
    assert_eq!(formula.derive_node(&frame).unwrap(), [None, None]);
    assert!(formulas(&[("a", "sum(power + 1)")]).describe().unwrap_err().to_string().ends_with("name of one field"));
}
