#include "plan/exchange.h"

#include "core/numbers.h"
#include "plan/explain.h"

static void add_transfer(Exchange *exchange, int worker, TransferKind kind, int peer, const Operand *dense) {
    Draft *draft = exchange->draft;
    if (!exchange->transfers)
        exchange->transfers = ARENA_NEW(&draft->scratch, TransferList, draft->cluster->count);
    if (!exchange->transfers)
        return;
    int64_t size = dtype_size(dense->dtype);
    Transfer transfer = {kind, peer, dense->slot, .offset = dense->layout.offset * size,
                         .bytes = shape_count(&dense->layout.shape) * size};
    LIST_APPEND(&draft->plan->arena, &exchange->transfers[worker], transfer);
    if (kind != TRANSFER_SEND && peer != worker)
        exchange->bytes = add_saturating(exchange->bytes, transfer.bytes);
}

void exchange_move(Exchange *exchange, const Location *target, const Location *source) {
    Draft *draft = exchange->draft;
    if (shape_count(&source->operand.layout.shape) == 0)
        return;
    if (target->worker == source->worker) {
        emit_copy(draft_emitter(draft, target->worker), &target->operand, &source->operand);
        return;
    }
    Operand sent = draft_dense(draft, source);
    Operand received = target->operand;
    if (!layout_is_dense(&received.layout)) {
        Emitter *emitter = draft_emitter(draft, target->worker);
        received = emitter->temporary(emitter, received.dtype, &received.layout.shape);
        Unpacking unpacking = {*target, received};
        LIST_APPEND(&draft->scratch, &exchange->unpackings, unpacking);
    }
    add_transfer(exchange, source->worker, TRANSFER_SEND, target->worker, &sent);
    add_transfer(exchange, target->worker, TRANSFER_RECEIVE, source->worker, &received);
}

void exchange_broadcast(Exchange *exchange, const Operand *targets, const Location *source) {
    Operand sent = draft_dense(exchange->draft, source);
    for (int worker = 0; worker < exchange->draft->cluster->count; worker++)
        add_transfer(exchange, worker, TRANSFER_BROADCAST, source->worker,
                     worker == source->worker ? &sent : &targets[worker]);
}

void exchange_begin(Exchange *exchange) {
    Draft *draft = exchange->draft;
    if (!exchange->transfers)
        return;
    exchange->steps = ARENA_NEW(&draft->scratch, int, draft->cluster->count);
    for (int worker = 0; exchange->steps && worker < draft->cluster->count; worker++) {
        Step step = {.kind = STEP_EXCHANGE,
                     .collective = collective_names[exchange->collective],
                     .transfers = exchange->transfers[worker]};
        exchange->steps[worker] = draft->plan->programs[worker].steps.count;
        if (step.transfers.count > 0)
            draft_add_step(draft, worker, &step);
    }
}

void exchange_end(Exchange *exchange) {
    Draft *draft = exchange->draft;
    if (!exchange->steps || draft_failed(draft))
        return;
    for (int worker = 0; worker < draft->cluster->count; worker++) {
        Program *program = &draft->plan->programs[worker];
        if (exchange->transfers[worker].count > 0)
            program->steps.items[exchange->steps[worker]].overlapped =
                program->steps.count - 1 - exchange->steps[worker];
    }
    for (int i = 0; i < exchange->unpackings.count; i++) {
        const Unpacking *unpacking = &exchange->unpackings.items[i];
        emit_copy(draft_emitter(draft, unpacking->target.worker), &unpacking->target.operand,
                  &unpacking->packed);
    }
}

void exchange_record(Draft *draft, Collective collective, int64_t bytes) {
    if (bytes == 0)
        return;
    draft->plan->collectives[collective]++;
    draft->plan->bytes_between_workers = add_saturating(draft->plan->bytes_between_workers, bytes);
    if (draft->request->explain)
        explain_line(draft->plan, "  %s of %s", collective_names[collective], bytes_text(bytes).chars);
}

void exchange_finish(Exchange *exchange, Collective collective) {
    exchange->collective = collective;
    exchange_begin(exchange);
    exchange_end(exchange);
    exchange_record(exchange->draft, collective, exchange->bytes);
}
