tables:
  order-lines:
    fields:
      deskId: string
      id: int64
      price: number
      paid: bool?
      photo: bytes?
      updatedAt: commitTs
      state: {union: [{literal: new}, {literal: done}]}
      due: {union: [commitTs, {literal: never}]}
      note: {union: [string, "null"]}
      tags: {array: string}
      ship to: {optional: {object: {city: string, stops: {array: {object: {at: commitTs}}}}}}
      2nd: any
    shardBy: deskId
    commitOrdered: true
    softDelete: true
    indexes:
      by_city: [deskId, ship to.city]
      by_id: {fields: [deskId, id], unique: true}
  desks:
    global: true
    fields: {name: string}
  anything: {}
events:
  order-events: {}
