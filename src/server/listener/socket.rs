//! A TCP socket that uses little memory until its first request is admitted.

use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, Join, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio_rustls::server::TlsStream;

/// Reading pauses after this many bytes until the buffer is allocated. This bounds the memory of a TLS handshake.
const MAX_UNBUFFERED_BYTES: usize = 16 << 10;
/// Without this buffer, each 4 KiB read by rustls would be a system call.
const BUFFER_BYTES: usize = 32 << 10;

pub type Socket = Join<SocketReader, OwnedWriteHalf>;

pub fn wrap_stream(stream: TcpStream) -> Socket {
    _ = stream.set_nodelay(true);
    let (stream, writer) = stream.into_split();
    tokio::io::join(SocketReader { stream, unbuffered_byte_count: 0, buffer: None, unread: 0..0 }, writer)
}

pub struct SocketReader {
    stream: OwnedReadHalf,
    unbuffered_byte_count: usize,
    buffer: Option<Box<[u8]>>,
    unread: Range<usize>,
}

impl SocketReader {
    /// Allocates the read buffer, after which `MAX_UNBUFFERED_BYTES` no longer applies.
    pub fn allocate_buffer(&mut self) {
        self.buffer = Some(vec![0; BUFFER_BYTES].into());
    }

    /// Waits for a byte or the end of the stream, and consumes nothing.
    pub async fn wait_for_input(&mut self) -> io::Result<()> {
        self.stream.peek(&mut [0]).await.map(drop)
    }
}

impl AsyncRead for SocketReader {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, output: &mut ReadBuf) -> Poll<io::Result<()>> {
        let Self { stream, unbuffered_byte_count, buffer, unread } = self.get_mut();
        let Some(buffer) = buffer else {
            // No waker is needed: either the handshake is complete, or it ends by its timeout.
            if *unbuffered_byte_count >= MAX_UNBUFFERED_BYTES {
                return Poll::Pending;
            }
            let remaining = output.remaining();
            ready!(Pin::new(stream).poll_read(context, output))?;
            *unbuffered_byte_count += remaining - output.remaining();
            return Poll::Ready(Ok(()));
        };
        if unread.start == unread.end {
            let mut input = ReadBuf::new(buffer);
            ready!(Pin::new(stream).poll_read(context, &mut input))?;
            *unread = 0..input.filled().len();
        }
        let end = unread.end.min(unread.start + output.remaining());
        output.put_slice(&buffer[unread.start..end]);
        unread.start = end;
        Poll::Ready(Ok(()))
    }
}

/// A [`Socket`], with or without TLS.
pub trait Transport: AsyncRead + AsyncWrite + Unpin + Send + 'static {
    /// Returns true if the handshake has already read part of the first request from the socket.
    fn has_buffered_input(&self) -> bool;

    fn get_reader(&mut self) -> &mut SocketReader;

    /// Frees all buffers.
    fn into_read_half(self) -> OwnedReadHalf;
}

impl Transport for Socket {
    fn has_buffered_input(&self) -> bool {
        false
    }

    fn get_reader(&mut self) -> &mut SocketReader {
        self.reader_mut()
    }

    fn into_read_half(self) -> OwnedReadHalf {
        self.into_inner().0.stream
    }
}

impl Transport for Box<TlsStream<Socket>> {
    fn has_buffered_input(&self) -> bool {
        !self.get_ref().1.wants_read()
    }

    fn get_reader(&mut self) -> &mut SocketReader {
        self.get_mut().0.reader_mut()
    }

    fn into_read_half(self) -> OwnedReadHalf {
        self.into_inner().0.into_read_half()
    }
}
