//! Formats each event as one line of JSON. tracing-subscriber's JSON formatter takes as much CPU time as the rules of a
//! denied review.

use std::fmt::Debug;
use std::io::Write;

use jiff::Timestamp;
use serde::Serialize;
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use super::writer::LogWriter;

pub struct JsonLinesLayer(pub LogWriter);

impl<S: Subscriber> Layer<S> for JsonLinesLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        // The results are ignored because writing to a `Vec` cannot fail.
        let mut line = JsonLine(Vec::with_capacity(512));
        _ = write!(line.0, r#"{{"timestamp":"{:.6}""#, Timestamp::now());
        line.add_field("level", event.metadata().level().as_str());
        event.record(&mut line);
        line.0.extend_from_slice(b"}\n");
        _ = (&self.0).write_all(&line.0);
    }
}

struct JsonLine(Vec<u8>);

impl JsonLine {
    /// `name` is a Rust identifier, so only `value` needs escaping.
    fn add_field(&mut self, name: &'static str, value: impl Serialize) {
        [",\"", name, "\":"].iter().for_each(|part| self.0.extend_from_slice(part.as_bytes()));
        _ = jiter::serde::write_to_vec(&mut self.0, &value);
    }
}

impl Visit for JsonLine {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.add_field(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add_field(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add_field(field.name(), value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.add_field(field.name(), format_args!("{value:?}"));
    }
}
