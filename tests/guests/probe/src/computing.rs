//! Uses the `compute` interface, rightly and wrongly.

use accelmon_sdk::compute::{Argument, Pattern, Place, Result, Session, Span};

/// Keeps the device until something stops it.
pub fn hold(session: &Session) -> Result<String> {
    let span = Span::allocate(session, Place::Device, 4096)?;
    accelmon_sdk::log::write(accelmon_sdk::log::Level::Info, "holding the device");
    loop {
        session.fill(span, 1)?;
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

/// The error that each mistake gives, and then what a sound write reads back as.
pub fn misuse_memory(session: &Session) -> Result<String> {
    let span = Span::allocate(session, Place::Device, 2 << 20)?;
    let gone = Span::allocate(session, Place::Host, 64)?;
    session.release(gone.buffer)?;
    let part = |offset, length| Span { offset, length, ..span };
    let errors = [
        session.allocate(Place::Host, 1 << 40).err(),
        session.allocate(Place::Device, 0).err(),
        session.fill(gone, 0).err(),
        session.fill(Span { buffer: 0, ..gone }, 0).err(),
        session.fill(part(u64::MAX - 3, 8), 0).err(),
        session.write(span.buffer, span.length, &[0; 4]).err(),
        session.read(span).err(),
        session.copy(part(0, 64), span.buffer, 32).err(),
        session.copy(span, span.buffer, span.length).err(),
        session.write_pattern(part(8, 16), Pattern::random()).err(),
        session.launch(0, &[], &[1], &[]).err(),
    ];
    session.write(span.buffer, 4, &[1, 2, 3, 4])?;
    session.copy(part(4, 4), span.buffer, 8)?;
    Ok(format!("{:?} {:?}", errors.map(|error| error.map(|error| error.kind)), session.read(part(0, 12))?))
}

pub fn misuse_kernels(session: &Session) -> Result<String> {
    let source = "kernel void set(ulong to, global ulong *all) { all[get_global_id(0)] = to; }";
    let names = ["set".into()];
    let kernel = session.build(source, &names)?[0];
    let span = Span::allocate(session, Place::Device, 8)?;
    let sound = [Argument::Uint64(7), Argument::Buffer(span.buffer)];
    let errors = [
        session.build("kernel void set() { nonsense; }", &names).err(),
        session.build(source, &["other".into()]).err(),
        session.launch(kernel, &sound[..1], &[1], &[]).err(),
        session.launch(kernel, &[sound[0], sound[0]], &[1], &[]).err(),
        session.launch(kernel, &sound, &[3], &[2]).err(),
    ];
    session.launch(kernel, &sound, &[1], &[])?;
    Ok(format!("{:?} {:?}", errors.map(|error| error.map(|error| error.message)), session.read(span)?))
}

/// Passes one session's buffer to another, and then reads back what each session's own buffer holds.
pub fn mix_sessions(devices: &[u32]) -> Result<String> {
    let first = accelmon_sdk::compute::open(devices[0])?;
    let second = accelmon_sdk::compute::open(devices[1])?;
    let foreign = Span::allocate(&second, Place::Device, 4)?;
    let kept = Span::allocate(&first, Place::Device, 4)?;
    let source = Span::allocate(&first, Place::Device, 4)?;
    first.fill(source, 7)?;
    let error = first.copy(source, foreign.buffer, 0).err().map(|error| error.kind);
    Ok(format!("{error:?} {:?} {:?}", first.read(kept)?, second.read(foreign)?))
}
