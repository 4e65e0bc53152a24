//! One HTTP/1.1 request and its response, on an open connection.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use smol::Timer;
use smol::future::FutureExt;
use smol::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use ureq_proto::BodyMode;
use ureq_proto::client::state::RecvResponse;
use ureq_proto::client::{Call, RecvBodyResult, RecvResponseResult, SendRequestResult};
use ureq_proto::http::{Request, Response, header};

use super::body::Payload;
use super::connect::Stream;
use super::{Route, pace};

const HEAD_BYTES_MAX: usize = 64 << 10;
const READ_BYTES: usize = 4 << 10;

pub struct Reply {
    pub head: Response<()>,
    pub body: Vec<u8>,
    /// The connection can carry another request.
    pub reusable: bool,
}

/// Fails with "`what` within ..." if `work` takes longer than `timeout`.
pub async fn within<T>(timeout: Duration, what: &str, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let expiry = async {
        Timer::after(timeout).await;
        Err(io::Error::new(
            ErrorKind::TimedOut,
            format!("timed out: {what} within {}", humantime::format_duration(timeout)),
        ))
    };
    work.or(expiry).await
}

/// `absolute_form` puts the whole URL in the request line, as a proxy wants it.
pub async fn exchange(
    stream: &mut impl Stream,
    request: Request<()>,
    absolute_form: bool,
    body: Option<(&Payload, Range<u64>)>,
    route: &Route,
) -> Result<Reply> {
    let (head, call) = encode_head(request, absolute_form, body.as_ref().map(|(_, part)| part.end - part.start))?;
    let (reader, writer) = smol::io::split(stream);
    let (mut sending, mut receiving) =
        (pin!(send(writer, &head, body, route)), pin!(receive(reader, call, route.response_bytes_max)));

    // A server may refuse a request, with 413 for one, before it has taken all of it.
    let first = async { Ok(sending.as_mut().await) }.or(async { Err(receiving.as_mut().await) }).await;
    match first {
        Ok(Ok(())) => within(route.timeout, "no response", async { Ok(receiving.await) }).await?,
        Ok(Err(error)) => match smol::future::poll_once(receiving).await {
            Some(Ok(reply)) if !reply.head.status().is_success() => Ok(Reply { reusable: false, ..reply }),
            _ => Err(error).context("cannot send"),
        },
        Err(Ok(reply)) if reply.head.status().is_success() => sending.await.context("cannot send").map(|()| reply),
        Err(early) => early.map(|reply| Reply { reusable: false, ..reply }),
    }
}

fn encode_head(
    mut request: Request<()>,
    absolute_form: bool,
    body_bytes: Option<u64>,
) -> Result<(Vec<u8>, Call<RecvResponse>)> {
    let takes_body = ["POST", "PUT", "PATCH"].contains(&request.method().as_str());
    let body_bytes = body_bytes.or(takes_body.then_some(0));
    request.headers_mut().extend(body_bytes.map(|bytes| (header::CONTENT_LENGTH, bytes.into())));
    let mut call = Call::new(request)?;
    call.absolute_form(absolute_form);
    let (mut call, mut head) = (call.proceed(), Vec::new());
    while !call.can_proceed() {
        let filled = head.len();
        ensure!(filled < HEAD_BYTES_MAX, "the request's headers are longer than 64 KiB");
        head.resize(filled + 2 * READ_BYTES, 0);
        let written = call.write(&mut head[filled..])?;
        head.truncate(filled + written);
    }
    let call = match call.proceed()? {
        Some(SendRequestResult::RecvResponse(call)) => Some(call),
        // The body goes straight to the socket, so it is only counted here.
        Some(SendRequestResult::SendBody(mut call)) => {
            call.consume_direct_write(body_bytes.unwrap_or(0).try_into()?)?;
            call.proceed()
        }
        _ => None,
    };
    Ok((head, call.context("the request's headers do not fit its body")?))
}

async fn send(
    mut writer: impl AsyncWrite + Unpin,
    head: &[u8],
    body: Option<(&Payload, Range<u64>)>,
    &Route { timeout, ref limits, .. }: &Route,
) -> io::Result<()> {
    const STALL: &str = "the server took no more data";
    within(timeout, STALL, writer.write_all(head)).await?;
    if let Some((payload, mut rest)) = body {
        let mut buffer = Vec::new();
        while !rest.is_empty() {
            let block = pace::admit(limits, payload.first_block(&rest, &mut buffer)?).await;
            within(timeout, STALL, writer.write_all(block)).await?;
            rest.start += block.len() as u64;
        }
    }
    within(timeout, STALL, writer.flush()).await
}

async fn receive(mut reader: impl AsyncRead + Unpin, mut call: Call<RecvResponse>, bytes_max: usize) -> Result<Reply> {
    let mut input = Vec::new();
    let head = loop {
        let (used, head) =
            call.try_response(&input, false).map_err(|error| anyhow!("the response is not HTTP: {error}"))?;
        input.drain(..used);
        match head {
            Some(head) => break head,
            None if used > 0 => {}
            None => ensure!(fill(&mut reader, &mut input).await?, "the connection was closed before a response"),
        }
    };
    let mut call = match call.proceed() {
        Some(RecvResponseResult::RecvBody(call)) => call,
        Some(RecvResponseResult::Cleanup(call)) => {
            return Ok(Reply { head, body: Vec::new(), reusable: !call.must_close_connection() && input.is_empty() });
        }
        _ => return Ok(Reply { head, body: Vec::new(), reusable: false }),
    };
    let (ends_at_close, mut body, mut block) =
        (matches!(call.body_mode(), BodyMode::CloseDelimited), Vec::new(), vec![0; READ_BYTES]);
    while (ends_at_close || !call.can_proceed()) && body.len() < bytes_max {
        let (used, made) = call.read(&input, &mut block)?;
        input.drain(..used);
        body.extend_from_slice(&block[..made]);
        if used == 0 && !fill(&mut reader, &mut input).await? {
            if ends_at_close {
                break;
            }
            bail!("the connection was closed in the middle of the response");
        }
    }
    body.truncate(bytes_max);
    let reusable = input.is_empty()
        && matches!(call.proceed(), Some(RecvBodyResult::Cleanup(call)) if !call.must_close_connection());
    Ok(Reply { head, body, reusable })
}

/// Reads more input, and says whether there was any.
async fn fill(reader: &mut (impl AsyncRead + Unpin), input: &mut Vec<u8>) -> Result<bool> {
    ensure!(input.len() < HEAD_BYTES_MAX, "the response's headers are longer than 64 KiB");
    let mut block = vec![0; READ_BYTES];
    let read = match reader.read(&mut block).await {
        // Many servers close without ending TLS first.
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => 0,
        read => read.context("no response")?,
    };
    input.extend_from_slice(&block[..read]);
    Ok(read > 0)
}
